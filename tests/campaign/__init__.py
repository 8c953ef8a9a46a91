"""The parts of the trust campaign, which tests/trust.py runs.

Each has `draw(seed)`, and `outcome(seed)`: a verdict, and what was seen. A verdict is "right",
"refused", "unchecked" where no second opinion could be had, "incomplete" or "WRONG".
"""
