"""Float operators added to a finished graph, so that every runtime checks a photo alike."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import block_diag

from convert.graph import Graph, constant
from convert.graph.appending import appended, concatenated, in_float, mixed
from convert.safeguards import Safeguards
from convert.safeguards.feature_checks import probe_inputs
from convert.safeguards.pixel_checks import PIXEL_CHECKS, pixel_measures
from edge_runtime.answers.refusal import Check
from train.models.descriptions import BRANCHES

MIN_SIDE = 150
# In the order that a person should hear of them.
_FLAGS = {
    "swapped": "swapped_channels",
    "other_scene": "not_dermoscopy",
    "darkness": "too_dark",
    "glare": "too_bright",
    "greyness": "greyscale",
    "flatness": "no_lesion",
    "blur": "blurred",
    "bare_skin": "no_lesion",
    "close_up": "not_dermoscopy",
}


def flags_of(limits: dict[str, float]) -> dict[str, str]:
    return {name: flag for name, flag in _FLAGS.items() if name in limits}


def add_safeguards(graph: Graph, safeguards: Safeguards) -> tuple[Check, ...]:
    """Apply the temperature, and add the `checks` output. Returns what its measures mean."""
    softmax = graph.writers()[graph.outputs["probabilities"]]
    graph.operators.remove(softmax)
    (logits,) = softmax.inputs
    softmax.inputs = [appended(graph, "MUL", [logits, constant(1 / safeguards.temperature)])]
    graph.operators.append(softmax)

    joined = concatenated(graph, [*pixel_measures(graph), *probe_inputs(graph)])
    usual = {name: check.limit for name, check in PIXEL_CHECKS.items()}
    limits = usual | safeguards.pixel_limits | safeguards.probe_limits
    rows = block_diag([check.weights for check in PIXEL_CHECKS.values()], safeguards.probes)
    flags = flags_of(limits)
    if "close_up" in safeguards.photo_types:
        flags["other_scene"] = "not_skin"
    names = [*flags, "photo_type"] if safeguards.close_ups else list(flags)
    weights = rows[[list(limits).index(name) for name in names]]
    inputs = [joined, constant(weights[:, :-1]), constant(weights[:, -1])]
    graph.outputs["checks"] = appended(graph, "FULLY_CONNECTED", inputs, (1, len(weights)))
    return tuple(Check(flag, round(limits[name], 4)) for name, flag in flags.items())


def branch_kernels(graph: Graph) -> dict[str, NDArray[np.float32]]:
    """For a float graph that ends by joining branches: the dense weights that read each one."""
    writers = graph.writers()
    last_map, kernel = writers[graph.outputs["class_maps"]].inputs[:2]
    if writers[last_map].kind != "CONCATENATION" or "backbone" in last_map.name:
        return {}
    widths = [part.channels for part in writers[last_map].inputs]
    owner = np.repeat(range(len(widths)), widths)
    return {BRANCHES[i]: kernel.values[:, 0, 0] * (owner == i) for i in range(len(widths))}


def add_branch_maps(graph: Graph, kernels: dict[str, NDArray[np.float32]]) -> None:
    if not kernels:
        return
    writers, source = graph.writers(), graph.outputs["features"]
    while writers[source].kind != "MEAN":
        source = writers[source].inputs[0]
    last_map = in_float(graph, writers[source].inputs[0])
    graph.outputs["branch_maps"] = mixed(graph, last_map, np.vstack(list(kernels.values())))
