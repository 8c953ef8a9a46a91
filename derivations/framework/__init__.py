"""How a paper's results are stated, checked and reported.

A module in a paper's subpackage is found by its place alone, and so is one in `cross_checks`:

    @result("4.28", "For random examples the error is λ_V G.")
    def random_examples() -> Working:
        yield Step("The replica equations are", equations)
        yield Compare("eps_g", derived, printed=..., digits=30)  # only what the paper prints
        yield Compare("eps_g, against a simulation", derived, expected=..., within=0.01)

    STEP = Definition("3.1", "A teacher is a threshold.", HighLowPosterior)

    @figure("1a", "The error against α.")
    def errors(ax: Axes) -> None: ...

    @routes("G at α = 3/2", digits=50)
    def resolvent() -> dict[str, object]:
        return {"replicas": ..., "4.28": ...}

A label is an equation's number, several ("4.5, 4.6"), or a number and a word for a claim in the
text that follows that equation ("4.31/threshold").
"""

from replica.derivations.framework.comparison import Compare
from replica.derivations.framework.entries import (
    Definition,
    Stated,
    Step,
    Working,
    figure,
    result,
    routes,
)

__all__ = ["Compare", "Definition", "Stated", "Step", "Working", "figure", "result", "routes"]
