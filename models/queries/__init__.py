"""Learning from chosen examples."""
