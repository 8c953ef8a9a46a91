"""Exact arithmetic on series: coefficients, functions and integrals."""
