"""Integrals and minimizers at mpmath's precision. An exported module holds a copy of this file.

An integral is a sum of calls of `mpmath.quad`, between the kinks and steep places that the formula
shows. A piece is halved until the error that `quad` reports for it is negligible. An integral that
does not settle in this way raises RuntimeError.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

import mpmath
from mpmath import mpf

Function = Callable[[mpf], mpf]
Arguments = Callable[[mpf], Sequence[mpf]]
"""The nonlinear arguments of the functions in an integrand, which may hide a narrow peak."""

# The error allowed on a piece, in units of the last place of the integral of |f|.
ALLOWED_ROUNDINGS = 1000
# An argument that moves by more between two samples may pass through a whole peak or step.
LARGEST_JUMP = 8
# No function still changes at an argument of this size.
SATURATED = 10**4
# Where a piece is sampled, for the size of the integrand and for jumps: dense near its ends.
SAMPLES = (0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99)
# Past these an integral is given up, or a singular argument is no longer followed.
MOST_PIECES, MOST_HALVINGS = 200, 50


def H(x: mpf) -> mpf:
    return mpmath.ncdf(-x)


def phi(x: mpf) -> mpf:
    return mpmath.npdf(x)


def log_H(x: mpf) -> mpf:
    return mpmath.log(H(x))


def log_phi(x: mpf) -> mpf:
    return mpmath.log(phi(x))


def log_sum(a: mpf, b: mpf) -> mpf:
    return mpmath.log(mpmath.exp(a) + mpmath.exp(b))


def cuts_around(offset: mpf, slope: mpf) -> list[mpf]:
    """The values of t between which a function of offset + slope·t is smooth on its own scale."""
    return [(value - offset) / slope for value in (-32, -6, 0, 6, 32)] if abs(slope) > 2 else []


def panel_integral(
    f: Function,
    lower: mpf,
    upper: mpf,
    cuts: Sequence[mpf],
    arguments: Arguments | None,
    method: str = "tanh-sinh",
) -> mpf:
    """The integral of f, split at the cuts."""
    low, high = sorted(map(mpmath.mpmathify, (lower, upper)))
    ends = sorted({low, high, *(mpf(cut) for cut in (0, *cuts) if low < cut < high)})
    pending = [piece for a, b in pairwise(ends) for piece in resolved(a, b, arguments)]
    sizes = {piece: rough_size(f, *piece) for piece in pending}
    scale, total = sum(sizes.values()) or mpf(1), mpf(0)
    if arguments:
        # mpmath would spend for ever on exp(-exp(t)) far out in a tail that has died.
        dead = scale * mpmath.eps**10
        pending = [(a, b) for a, b in pending if mpmath.isfinite(b - a) or sizes[a, b] > dead]
    for _ in range(len(pending) + MOST_PIECES):
        if not pending:
            return total * mpmath.sign(upper - lower)
        a, b = pending.pop()
        try:
            value, error = estimated(f, a, b, scale, method)
        except ZeroDivisionError:
            break
        if not mpmath.isfinite(value):
            break
        if abs(value) > 4 * scale:
            scale, pending = abs(value), [*pending, (a, b)]
        elif error <= ALLOWED_ROUNDINGS * mpmath.eps * scale:
            total += value
        else:
            pending += pairwise((a, place(a, b, 0.5), b))
    raise RuntimeError("An average does not converge: it diverges, or is too singular here.")


def estimated(f: Function, a: mpf, b: mpf, scale: mpf, method: str) -> tuple[mpf, mpf]:
    """The integral over a piece, and its error. `quad` needs an integral of about the size 1."""

    def attempt(more_bits: int) -> tuple[mpf, mpf]:
        with mpmath.extraprec(more_bits):
            value, error = mpmath.quad(lambda t: f(t) / scale, [a, b], method=method, error=True)
        return value * scale, error * scale

    value, error = attempt(0)
    # This rule overlooks what lies past its last node, at a singular end or in a slow tail. With
    # more bits it reaches further.
    for more_bits in (20, mpmath.mp.prec, 2 * mpmath.mp.prec) * (method == "tanh-sinh"):
        before, (value, error) = value, attempt(more_bits)
        if (error := max(error, abs(value - before))) <= ALLOWED_ROUNDINGS * mpmath.eps * scale:
            break
    return value, error


def gaussian_average(f: Function, cuts: Sequence[mpf], arguments: Arguments | None) -> mpf:
    """The mean of f over a standard Gaussian, out to where the integrand has died away."""

    def weighted(t: mpf) -> mpf:
        return f(t) * phi(t)

    reach = 4 + mpmath.sqrt(5 * mpmath.mp.dps)
    inside, size = [*cuts, -3, 3], max(abs(weighted(mpf(t))) for t in (-3, -1, 0.5, 2))
    for _ in range(8):  # To some thousands of standard deviations.
        edge = max(abs(weighted(-reach)), abs(weighted(reach)))
        is_hidden = not size and any(abs(cut) > reach - 4 for cut in cuts)
        if edge <= mpmath.eps * size and not is_hidden:
            break
        inside, size, reach = [*inside, -reach, reach], max(size, edge), 2 * reach
    else:
        if edge:
            raise RuntimeError("An average does not converge: its integrand does not fall.")
    return panel_integral(weighted, -reach, reach, inside, arguments, "gauss-legendre")


def place(a: mpf, b: mpf, share: float) -> mpf:
    """The point at this share of a piece, of which one end may be infinite."""
    if mpmath.isinf(a):
        return -place(-b, -a, 1 - share)
    return a + share * ((1 + abs(a)) / (1 - share) if mpmath.isinf(b) else b - a)


def rough_size(f: Function, a: mpf, b: mpf) -> mpf:
    """The order of magnitude of the integral of |f| over a piece."""
    near, middle, far = (place(a, b, share) for share in (0.1, 0.5, 0.9))
    return (abs(f(near)) + abs(f(middle)) + abs(f(far))) * (far - near) / 3


def resolved(
    a: mpf, b: mpf, arguments: Arguments | None, halvings: int = 0
) -> Iterator[tuple[mpf, mpf]]:
    """The piece, halved wherever an argument takes a leap that could reach zero."""
    samples = [arguments(place(a, b, share)) for share in SAMPLES] if arguments else []
    pairs = (pair for here, there in pairwise(samples) for pair in zip(here, there, strict=True))
    leaps = any(abs(u - v) > max(min(abs(u), abs(v)), LARGEST_JUMP) for u, v in pairs)
    if mpmath.isinf(b - a):
        # Out in a tail, an argument that is large and only grows has nothing to hide.
        courses = (list(map(abs, u[:: 1 if b > 0 else -1])) for u in zip(*samples, strict=True))
        leaps = not all(u == sorted(u) and (u[0] > SATURATED or not leaps) for u in courses)
        leaps = leaps and any(abs(u) > LARGEST_JUMP for sample in samples for u in sample)
    if leaps and halvings < MOST_HALVINGS:
        for ends in pairwise((a, place(a, b, 0.5), b)):
            yield from resolved(*ends, arguments, halvings + 1)
    else:
        yield a, b


def convex_argmin(slope: Function) -> mpf:
    """Where the rising slope of a convex function vanishes."""
    reach = mpf(1)
    while slope(-reach) > 0 or slope(reach) < 0:
        if (reach := 4 * reach) > 1 / mpmath.eps**2:
            raise RuntimeError("A function that is minimized has no minimum at these values.")
    margin = ALLOWED_ROUNDINGS * mpmath.eps * reach
    for solver, steps in (("anderson", 30), ("bisect", 2 * mpmath.mp.prec)):
        options = {"solver": solver, "maxsteps": steps, "tol": mpmath.eps * reach, "verify": False}
        found = mpmath.findroot(slope, (-reach, reach), **options)
        if slope(found - margin) <= 0 <= slope(found + margin):
            break
    return found
