"""Draws students from a training set."""
