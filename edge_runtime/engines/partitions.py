"""How much of a graph the delegates of an interpreter have taken."""

from typing import Any, NamedTuple


class Delegation(NamedTuple):
    operators: int
    partitions: int
    left_out: list[str]
    """The kinds of the operators that no delegate runs."""


def delegation_in(interpreter: Any) -> Delegation:
    nodes = interpreter._get_ops_details()
    partitions = [node for node in nodes if node["op_name"] == "DELEGATE"]
    operators = [node for node in nodes if node["op_name"] != "DELEGATE"]
    # LiteRT lists only a partition's inputs and outputs, so walk back from one to the other.
    delegated = set()
    for partition in partitions:
        inside, edge = set(partition["outputs"]), set(partition["inputs"])
        for operator in reversed(operators):
            if inside.intersection(operator["outputs"]):
                delegated.add(operator["index"])
                inside |= set(operator["inputs"]) - edge
    left_out = [node["op_name"] for node in operators if node["index"] not in delegated]
    return Delegation(len(operators), len(partitions), left_out)
