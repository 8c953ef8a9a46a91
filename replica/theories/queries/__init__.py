"""Learning from chosen examples: a filtered stream, and the linear student's baseline."""
