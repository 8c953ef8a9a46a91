"""Runs a graph in any arithmetic."""
