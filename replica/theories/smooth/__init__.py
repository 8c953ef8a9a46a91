"""The 1/P law of smooth networks."""
