"""`convert --format onnx`: the float model file is made first, and then translated."""

from pathlib import Path
from tempfile import TemporaryDirectory

from convert.pipeline import convert_checkpoint
from convert.quantise.recipes import Form
from convert.record import Record
from convert.safeguards.feature_checks import ScopeExamples
from convert.to_onnx.writer import write_onnx
from edge_runtime.companion import companion_path
from edge_runtime.datasets import Dataset
from edge_runtime.errors import CheckFailedError
from train.checkpoints.checkpoint import Checkpoint


def convert_to_onnx(
    checkpoint: Checkpoint,
    form: Form,
    evidence: Dataset | Record,
    path: Path,
    backbones: Path | None = None,
    examples: ScopeExamples | None = None,
) -> None:
    with TemporaryDirectory(prefix=".", dir=path.parent) as folder:
        source = Path(folder, "float.tflite")
        try:
            _, scored = convert_checkpoint(
                checkpoint, "none", evidence, source, backbones, examples=examples
            )
        except CheckFailedError as error:
            raise CheckFailedError(str(error).replace(str(source), str(path))) from error
        split = checkpoint.split
        validation = split.samples(evidence, "validation") if isinstance(evidence, Dataset) else []
        write_onnx(source, form, path, validation, scored)
        if (companion := companion_path(source)).exists():  # FM3 and FM4 need theirs.
            companion.replace(companion_path(path))
