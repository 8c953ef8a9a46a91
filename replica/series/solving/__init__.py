"""The order parameters as series."""
