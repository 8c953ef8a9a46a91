"""Finds the states at one setting of the controls."""
