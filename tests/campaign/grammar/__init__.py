"""Random problems from a grammar, each held against a route that does not use the engine.

A formula is plain text with exact decimals. The engine reads it through SymPy, the oracle through
Arb. Each part has `draw(rng)`, which gives a `Problem`, or raises `Unsettled` to be drawn again.
"""
