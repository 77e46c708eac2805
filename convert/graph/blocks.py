"""Name each operator after its Keras block and layer: `resnet/stack1_block0:2_conv`."""

import re
from collections import defaultdict

from convert.graph import WEIGHTED, Graph, Operator
from convert.quantise.recipes import FLOAT_ISLANDS, STATIC_KINDS

GLUE = "glue"
"""The block of what lies outside the backbones and has no weights, and of the head."""

_BLOCK = re.compile(r"stack\d+_block\d+|blocks\.\d+\.\d+|(transformer_)?block_?\d+[a-z]?(?=[_/]|$)")
_PRODUCT = re.compile(r"/(convolution|depthwise|separable_conv2d|matmul|tensordot)[^/]*$", re.I)


def name_blocks(graph: Graph) -> None:
    """Replace the converter's names, which list everything that it fused into an operator."""
    places = {operator: _place(operator) for operator in graph.operators}
    with_weights = {block for o, (block, _) in places.items() if o.kind in WEIGHTED}
    writers = graph.writers()
    for operator, (block, layer) in places.items():
        if block not in with_weights:  # Inside a backbone, it joins the block that feeds it.
            writer = writers.get(operator.variables[0])
            block = block_of(writer) if writer and "/" in block else GLUE
        if operator.kind == "BATCH_MATMUL" and operator.options.adjY:
            # Queries times keys: the one part of a transformer that static activations speed up.
            block = block.replace("/", "_scores/", 1)
        for tensor in operator.outputs:
            tensor.name = f"{block}:{layer or operator.kind.lower()}"
    for tensor in graph.tensors():
        tensor.name = tensor.name if tensor in writers else ""


def block_of(operator: Operator) -> str:
    return operator.output.name.partition(":")[0]


def blocks(graph: Graph) -> dict[str, list[Operator]]:
    found = defaultdict(list)
    for operator in graph.operators:
        found[block_of(operator)].append(operator)
    return dict(found)


def can_be_static(operators: list[Operator]) -> bool:
    return all(operator.kind in STATIC_KINDS + FLOAT_ISLANDS for operator in operators)


def _place(operator: Operator) -> tuple[str, str]:
    sources = [name for name in operator.output.name.split(";") if name.startswith("body")]
    if not sources:
        return GLUE, ""
    source = next(filter(_PRODUCT.search, sources), sources[0])
    source = source.replace("/separable_conv2d/", "/")
    # Keras adds a counter to each name: body_1/resnet_1/conv1_conv_1/convolution.
    outer, *inner = [re.sub(r"_\d+$", "", name) for name in source.split("/")[1:-1]] or [GLUE]
    path = "/".join(inner)
    if match := _BLOCK.search(path):
        return f"{outer}/{match[0]}", path[match.end() :].lstrip("._/")
    return (f"{outer}/{inner[0]}", "/".join(inner[1:])) if inner else (outer, "")
