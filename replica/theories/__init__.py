"""From the parts of a problem to its statements."""
