"""Formulas as Python, for `lambdify` and for exported modules. Their errors are not checked."""
