"""Formulas as a paper would set them."""
