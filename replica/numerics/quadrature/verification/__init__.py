"""Verifies a grid by interval bounds on the integrand (Moore 1966), and replaces one that fails.

The bounds cover the whole range of integration, so they find a peak, a pole or a slow tail whether
or not `quadrature.features` expected it. They are computed in doubles without outward rounding, and
partly from samples, so they are evidence. `numerics.proofs` gives proofs.

An *opaque* part of an integrand is one that has no interval extension, such as an inner integral, a
minimizer or a special function. It is known only by samples.

The entry point is `verifier.GridVerifier`, which rests on the other modules:

- `tails` covers the whole range with first cells, and tests that the integral converges;
- `subdivision` divides those, until each is resolved or negligible;
- `interval_bounds` bounds the integrand on a cell, with `tail_ratios` for quotients such as φ/H;
- `singularities` examines in Arb the points at which doubles cannot divide any further.
"""
