"""This process's place among the workers that TF_CONFIG lists."""

import json
import os

from edge_runtime.errors import EdgeDermError


def read_cluster() -> tuple[int, int]:
    """This worker's number, and how many there are."""
    if not (text := os.environ.get("TF_CONFIG")):
        return 0, 1
    try:
        config = json.loads(text)
        (role,), index = config["cluster"], config["task"]["index"]
        workers = len(config["cluster"]["worker"])
        if config["task"]["type"] == role and index in range(workers):
            return index, workers
    except (KeyError, TypeError, ValueError):
        pass
    raise EdgeDermError(
        'TF_CONFIG: expected {"cluster": {"worker": ["HOST:PORT", ...]}, '
        '"task": {"type": "worker", "index": N}}'
    )
