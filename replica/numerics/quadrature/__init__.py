"""Adaptive quadrature for Gaussian averages and other integrals in one variable.

An integral is computed in three steps, which `driver` runs:

- `features` reads from the integrand's formula where it changes quickly;
- `grids` turns that into a trapezoid rule or a graded mesh of Gauss–Legendre panels;
- `verification` bounds the integrand over its whole range, to find what the grid missed.

`convolution` and `rows` hold the rules for many averages of one function, and for averages over a
table of data, and `products` those for smooth integrands in several dimensions. `monotone` solves
for a minimizer inside an integrand.

These terms are used throughout. A *body* is an integrand as a node of the graph. Its *mass* on an
interval is the integral of its absolute value there. A *kink* is a break point, where it or a
derivative jumps, and a *cusp* is an algebraic or logarithmic singularity. A *batch* is an array of
integrals that differ in their parameters, or in the variables of enclosing integrals, and each is a
*member*. H is the Gaussian tail probability and φ the Gaussian density.
"""
