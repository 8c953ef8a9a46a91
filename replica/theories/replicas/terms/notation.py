"""The functions in which the action is shown before any ansatz. None is ever evaluated.

Each knows how it is typeset, and has the `legend` by which a report defines it.
"""

import sympy as sp
from sympy.printing.printer import Printer


class _Bracket(sp.Function):
    """An average that is typeset in angular brackets, with a word for what it runs over."""

    over = ""

    def _latex(self, printer: Printer) -> str:
        body = printer._print(self.args[0])
        return rf"\left\langle {body} \right\rangle_{{\text{{{self.over}}}}}"


class example_mean(_Bracket):
    """The mean over one example."""

    over = "example"
    legend = (
        r"$\langle \cdots \rangle_{\text{example}}$ is the mean over one example: over its label "
        r"$y$, and over the fields $h(a)$ of the replicas. Those of one unit are Gaussian with "
        r"the covariances $Q(a, b)$, and a network's field combines the outputs of its units."
    )


class site_mean(_Bracket):
    """The trace over the replicas of one site."""

    over = "site"
    legend = (
        r"$\langle \cdots \rangle_{\text{site}}$ is the trace over the replicas $w(a)$ of one site "
        r"under their prior, averaged over what is quenched there. A hat marks a conjugate."
    )


class outer(sp.Function):
    """The outer product of two vectors over the replicas."""

    def _latex(self, printer: Printer) -> str:
        left, right = (
            printer._print(v) if v.is_Atom else rf"\left({printer._print(v)}\right)"
            for v in self.args
        )
        return rf"{left} {{{right}}}^{{\mathsf{{T}}}}"


class Z(sp.Function):
    """The chance of a tree's answer, where it has too many units for that to be written out."""

    legend = (
        r"In a tree, $t$ holds a standard Gaussian for each unit, and $Z(x)$ is the chance of the "
        r"answer $+1$ when the units' fields have the means $x$ and the variance 1."
    )
