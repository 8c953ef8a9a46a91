"""Functions that SymPy lacks, with their derivatives and their values."""
