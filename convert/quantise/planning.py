"""Choose each block's arithmetic from its measured sensitivity and a fixed model of cost."""

from collections import defaultdict

from convert.graph import WEIGHTED, Graph, Operator
from convert.graph.blocks import GLUE, block_of, blocks, can_be_static
from convert.quantise.recipes import (
    CHOICES,
    DYNAMIC_KINDS,
    STATIC_KINDS,
    Arithmetic,
    Plan,
    Target,
)
from convert.quantise.sensitivity import Sensitivity, Source

# Costs are counted in int8 multiply-adds. They are constants, so no timing enters a plan.
_FLOAT_PRODUCT_COST = 4
_BYTE_COST = 8
# Even within the budget, halving the time must not be bought with this many budgets of noise.
_WORTHWHILE = 20
# A block this small gains nothing on disk from int8 weights.
_FEW_WEIGHTS = 80_000
_SOURCES: dict[Arithmetic, tuple[Source, ...]] = {
    "static": ("weights", "static"),
    "dynamic": ("weights", "dynamic"),
    "float": ("weights",),
}


def uniform_plan(graph: Graph, arithmetic: Arithmetic) -> Plan:
    return {block: arithmetic for block in blocks(graph) if block != GLUE}


def choose_plan(graph: Graph, target: Target, sensitivity: Sensitivity, budget: float) -> Plan:
    """Start with the cheapest choices, then buy precision where it costs least."""
    costs, noises, writers = {}, {}, graph.writers()
    for block, operators in blocks(graph).items():
        if block != GLUE:
            choices = _choices(operators, target)
            costs[block] = {c: sum(_cost(o, c) for o in operators) for c in choices}
            noises[block] = {c: sum(_noise(o, c, sensitivity) for o in operators) for c in choices}
            if "static" in choices:  # It rounds what it is fed, whatever the block before does.
                feeding = {writers[t] for o in operators for t in o.variables} - set(operators)
                noises[block]["static"] += sum(sensitivity.get((o, "static"), 0) for o in feeding)
    plan: Plan = {block: min(cost, key=cost.__getitem__) for block, cost in costs.items()}
    whole = sum(costs[block][choice] for block, choice in plan.items())

    def gain(change: tuple[str, Arithmetic]) -> float:
        """Noise removed for each share of the whole cost added."""
        block, choice = change
        added = max(costs[block][choice] - costs[block][plan[block]], 1) / whole
        return (noises[block][plan[block]] - noises[block][choice]) / added

    while True:
        best = max(((block, choice) for block in plan for choice in costs[block]), key=gain)
        removable = sum(noises[b][c] - min(noises[b].values()) for b, c in plan.items())
        if gain(best) <= (0 if removable > budget**2 else _WORTHWHILE * budget**2):
            return plan
        plan[best[0]] = best[1]


def arithmetic_of(operator: Operator, chosen: Arithmetic) -> Arithmetic:
    """What XNNPACK can give an operator, in a block that has the `chosen` arithmetic."""
    kinds = {"static": STATIC_KINDS, "dynamic": DYNAMIC_KINDS}.get(chosen, WEIGHTED)
    return chosen if operator.kind in kinds else "unchanged"


def noisiest_layers(sensitivity: Sensitivity, plan: Plan) -> list[tuple[str, float]]:
    """Layers with their shares of the noise that `plan` makes, the largest first."""
    noise: dict[str, float] = defaultdict(float)
    for (operator, source), square in sensitivity.items():
        chosen = plan.get(block_of(operator), "unchanged")
        if source in _SOURCES.get(chosen, ()):
            noise[operator.output.name] += square
    total = sum(noise.values()) or 1
    return sorted(((name, part / total) for name, part in noise.items()), key=lambda p: -p[1])


def _choices(operators: list[Operator], target: Target) -> list[Arithmetic]:
    choices = list(CHOICES[target])
    if not can_be_static(operators):
        choices = [choice for choice in choices if choice != "static"]
    if not any(o.kind in DYNAMIC_KINDS for o in operators):
        choices.remove("dynamic")
    if sum(o.inputs[1].size for o in operators if o.kind in WEIGHTED) < _FEW_WEIGHTS:
        choices[-1] = "unchanged"
    return choices


def _noise(operator: Operator, chosen: Arithmetic, sensitivity: Sensitivity) -> float:
    rounded = chosen == "static" or arithmetic_of(operator, chosen) == chosen
    sources = _SOURCES.get(chosen, ()) if rounded else ()
    return sum(sensitivity.get((operator, source), 0) for source in sources)


def _cost(operator: Operator, chosen: Arithmetic) -> float:
    arithmetic, output = arithmetic_of(operator, chosen), operator.output
    read = sum(tensor.size for tensor in operator.variables)
    moved = (read + output.size) * (1 if arithmetic == "static" else 4)
    if arithmetic == "dynamic":
        moved += 6 * read  # Once to find the range, and out and back in as int8.
    elif chosen == "static" and arithmetic != "static":
        moved += 5 * (read + output.size)
    in_int8 = arithmetic in ("static", "dynamic") and operator.kind != "DEPTHWISE_CONV_2D"
    return operator.multiply_adds * (1 if in_int8 else _FLOAT_PRODUCT_COST) + _BYTE_COST * moved
