"""Committee machines."""
