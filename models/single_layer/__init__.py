"""Networks of one unit."""
