"""The analyses that a kernel makes once, before it runs.

They decide in which loop each node is computed, which integrals share a grid, when an array can be
freed, and which inner integrals need relative accuracy. The first and third are the code motion and
the liveness analysis of a compiler (Aho, Sethi and Ullman 1986).
"""

from collections.abc import Hashable, Iterable, Sequence

from replica.numerics.graph.nodes import BINDING, Graph, Node
from replica.numerics.quadrature.features.closed_form import closed_form_features


def gathered(roots: Iterable[Node], variable: int | None) -> tuple[list[Node], list[Node]]:
    """The nodes under `roots` that the loop over `variable` computes, and those that it is given.

    The variable None stands for the level outside all loops.

    A node belongs to this loop if it holds `variable` and no variable of a loop further in. If it
    holds neither, it is computed outside and given. The search passes through inner loops, with
    their variables in `inner`, to find the parts of their bodies that can be moved out of them.
    """
    own: dict[Node, None] = {}
    given: dict[Node, None] = {}
    seen: set[tuple[Node, frozenset[int]]] = set()
    stack: list[tuple[Node, frozenset[int]]] = [(root, frozenset()) for root in roots]
    while stack:
        node, inner = entry = stack.pop()
        if entry in seen:
            continue
        seen.add(entry)
        if not node.free & inner:
            inner = frozenset()
            if variable is not None and variable not in node.free:
                given[node] = None
                continue
            own[node] = None
        if node.op in BINDING:
            inner |= {node.data.variable}
        stack.extend((arg, inner) for arg in node.args)
    return list(own), list(given)


def sharing_a_grid(graph: Graph, nodes: Iterable[Node]) -> list[list[Node]]:
    """The binding nodes among `nodes`, in groups that one loop computes together.

    Integrals over one range share a grid if they have a feature or a kink in common, since they
    then share costly subexpressions. Convolutions and sums are grouped by their tables.
    """
    # Each group is its kind, the places of its features and kinks, and its members.
    groups: list[tuple[Hashable, set[Hashable], list[Node]]] = []
    tables: dict[Hashable, list[Node]] = {}
    for node in sorted((n for n in nodes if n.op in BINDING), key=lambda node: node.order):
        if node.op in ("smoothed", "sum"):
            rows = node.data.rows and (node.data.rows.values, node.data.rows.companions)
            key = (node.data.variable, *node.args[1:3], rows, node.height, node.free)
            tables.setdefault(key, []).append(node)
            continue
        # A minimizer has an iteration of its own.
        if node.op == "root":
            groups.append((node, set(), [node]))
            continue
        found = closed_form_features(graph, [node.args[0]], node.data.variable)
        places: set[Hashable] = {*found.kinks, *(feature[:2] for feature in found.features)}
        # The same variable, measure and range; the same height, so that neither needs the other's
        # result; and the same batch. A smooth integrand is kept apart from kinked ones, which would
        # cost it the trapezoid rule.
        kind = (node.data[:3], node.args[1:], node.height, node.free, bool(found.kinks))
        # This integral joins all the groups with which it shares a place into one.
        overlapping = [group for group in groups if group[0] == kind and group[1] & places]
        groups = [group for group in groups if not any(group is other for other in overlapping)]
        members = [member for group in overlapping for member in group[2]]
        groups.append((kind, places.union(*(group[1] for group in overlapping)), [*members, node]))
    return [*(members for *_, members in groups), *tables.values()]


def last_uses(needs: Sequence[Sequence[Node]], outputs: Sequence[Node]) -> list[list[Node]]:
    """For each step, given the nodes that each needs, the arrays that nothing needs after it."""
    last = {node: k for k, nodes in enumerate(needs) for node in nodes}
    spent: list[list[Node]] = [[] for _ in needs]
    for node, k in last.items():
        # Only a node that holds a bound variable is an array worth freeing.
        if node.free and node not in outputs:
            spent[k].append(node)
    return spent


def needing_relative_accuracy(nodes: Iterable[Node], needed: Iterable[Node]) -> set[Node]:
    """The nodes whose relative error matters: those `needed`, and all that lie under them.

    Divisors count too, as does whatever lies under a logarithm, a root or another function.

    A mere term or factor does not, since its error matters only beside the whole result. The nodes
    are visited from the last to the first, so that each is judged before its arguments.
    """
    found = set(needed)
    for node in sorted(nodes, key=lambda node: -node.order):
        is_product = node.op == "power" and node.data.denominator == 1 and node.data > 0
        if node in found or not (
            is_product or node.op in ("add", "sub", "mul", "neg", "select", "div")
        ):
            found.update(node.args)
        elif node.op == "div":
            found.add(node.args[1])
    return found
