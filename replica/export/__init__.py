"""A theory as a module that stands alone."""
