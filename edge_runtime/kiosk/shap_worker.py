"""The explainer's process: a job a line in, a result a line out. It ends when its server does."""

import base64
import json
import os
import sys
from contextlib import suppress
from pathlib import Path

# A tenth of a core that intake wants too. Any lower, and a busy machine would never finish a job.
_NICENESS = 10


def main(model: Path, version: str) -> None:
    results = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Whatever a library prints is no result.
    with suppress(AttributeError):  # Windows has no such call.
        os.nice(_NICENESS)

    # Imported only now, as that is much of the work.
    from edge_runtime.classifier import Classifier
    from edge_runtime.explanation.shapley import explain_regions
    from edge_runtime.kiosk.model import version_of
    from edge_runtime.support.parallel import usable_cores

    if version_of(model) != version:
        sys.exit("the model file was replaced")
    classifier = Classifier(model, threads=max(1, usable_cores() - 1), delegate="cpu")
    for job in map(json.loads, sys.stdin):
        regions = explain_regions(classifier, base64.b64decode(job["jpeg"]), job["label"])
        result = {"label": regions.label, "values": regions.values.tolist()}
        print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
