"""SymPy expressions as a graph of shared nodes, and its derivatives."""
