"""What the parts of the campaign share: a private mpmath context, and what counts as right."""

import mpmath

mp = mpmath.MPContext()
mp.dps = 450


def decades(rng, lowest, highest):
    return f"{10 ** rng.uniform(lowest, highest):.4e}"


def is_right(value, truth, digits, error=0):
    """Within one unit of the last digit printed; or, for a zero, within its stated bound."""
    printed = mp.mpf(str(value))
    if mp.isinf(truth) or printed == 0:
        return printed == truth or abs(truth) <= 1.1 * mp.mpf(str(error))
    unit = mp.mpf(10) ** (mp.floor(mp.log10(abs(printed))) - digits + 1)
    return abs(printed - truth) <= unit
