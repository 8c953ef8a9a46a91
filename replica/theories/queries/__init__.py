"""Learning from a filtered stream."""
