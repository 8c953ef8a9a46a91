"""Rewrites of expressions that keep their value."""
