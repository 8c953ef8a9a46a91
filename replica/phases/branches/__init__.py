"""Follows states along a control, to their transitions and optima."""
