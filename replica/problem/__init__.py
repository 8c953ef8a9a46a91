"""The parts of a learning problem. Theory and simulation share these, and nothing else."""
