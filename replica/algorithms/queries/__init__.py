"""The posteriors of the linear and the high-low problem, which `replica.queries` can learn from."""
