"""`edge-derm infer`."""

import os
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.cascade import Cascade
from edge_runtime.classifier import Classifier
from edge_runtime.cli import reports
from edge_runtime.cli.options import (
    DelegateOption,
    DelegateSettingsOption,
    ThreadsOption,
    key_values,
)
from edge_runtime.cli.results import Result, answered, as_one_lesion
from edge_runtime.errors import EdgeDermError, PhotoError
from edge_runtime.explanation.shapley import MAX_BUDGET, MIN_BUDGET
from edge_runtime.model_file.store import DEFAULT_MODEL, QUICK_MODEL
from edge_runtime.photo import PhotoSource, read_stream
from edge_runtime.photo.folders import files_under, is_photo
from edge_runtime.support.progress import track

_STANDARD_INPUT = "-"
_CAMERA = "<camera>"


def infer(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="PATH...", help="Photos, folders, or - for standard input."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="plus (the default), lite (with --cascade), fm6, fm6-fast or a model file.",
        ),
    ] = None,
    delegate: DelegateOption = "auto",
    delegate_option: DelegateSettingsOption = None,
    threads: ThreadsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")] = False,
    csv: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write the ISIC challenge format."),
    ] = None,
    explain: Annotated[
        str | None, typer.Option(metavar="gradcam,shap", help="Write a figure for each photo.")
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The class to explain. Default: the top one.")
    ] = None,
    companion: Annotated[
        bool, typer.Option("--companion", help="Take Grad-CAM from the float companion.")
    ] = False,
    shap_budget: Annotated[
        int | None,
        typer.Option(
            min=MIN_BUDGET, max=MAX_BUDGET, metavar="N", help="Model runs for each photo."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="For SHAP.")] = 0,
    out: Annotated[
        Path, typer.Option(metavar="DIR", file_okay=False, help="The folder for figures.")
    ] = Path(),
    camera: Annotated[
        str | None,
        typer.Option(metavar="N|pi|VIDEO", help="Take a photo with this camera, and classify it."),
    ] = None,
    lesion: Annotated[
        bool, typer.Option("--lesion", help="The photos show one lesion: give one answer.")
    ] = False,
    flips: Annotated[
        bool, typer.Option("--flips", help="Average four mirrored views of each photo.")
    ] = False,
    cascade: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="A larger model to ask where --model is unsure."),
    ] = None,
) -> None:
    """Classify photos of skin lesions."""
    paths = paths or []
    if not paths and camera is None:
        raise EdgeDermError("give a photo, a folder or --camera")
    if paths.count(_STANDARD_INPUT) > 1:
        raise EdgeDermError("-: standard input can be read only once")
    if csv and is_photo(str(csv)):
        raise EdgeDermError(f"{csv}: --csv would overwrite a photo; give it a name such as out.csv")
    if not explain and (label or companion or shap_budget):
        raise EdgeDermError("--label, --companion and --shap-budget go with --explain")
    options = key_values(delegate_option or [])
    classifiers = [
        Classifier(name, threads=threads, delegate=delegate, delegate_options=options, flips=flips)
        for name in (
            [model or DEFAULT_MODEL] if cascade is None else [model or QUICK_MODEL, cascade]
        )
    ]
    answerer = classifiers[0] if cascade is None else Cascade(*classifiers)
    figures = None
    if explain is not None:
        from edge_runtime.cli.figures import FigureWriter  # Fonts and drawing slow the start.

        figures = FigureWriter(
            classifiers,
            explain,
            out,
            label=label,
            companion=companion,
            budget=shap_budget,
            seed=seed,
        )
    jobs = [job for path in paths for job in _expand(path)]
    in_memory: dict[str, PhotoSource] = {}
    if _STANDARD_INPUT in paths:
        in_memory[_STANDARD_INPUT] = read_stream(sys.stdin.buffer).getvalue()
    if camera is not None:
        from edge_runtime.photo.camera import capture

        jobs.append(_CAMERA)
        in_memory[_CAMERA] = capture(camera)

    def source(name: str) -> PhotoSource:
        return in_memory.get(name, name)

    results = answered(answerer, jobs, source)
    if lesion:
        results = as_one_lesion(answerer, results)
    if figures:
        results = figures.added_to(results, source)
    count = 1 if lesion else len(jobs)
    if count > 1 and not (sys.stdout.isatty() or (figures and "shap" in figures.methods)):
        results = track(results, "Classifying", count)  # A terminal shows the answers themselves.
    failures = _report(results, as_json, csv, classifiers[0].info.labels)
    if not as_json:
        reports.print_footer([classifier.info for classifier in classifiers])
    raise typer.Exit(1 if failures else 0)


def _report(
    results: Iterable[Result], as_json: bool, csv: Path | None, labels: Sequence[str]
) -> int:
    """Returns how many photos failed."""
    show = reports.print_json if as_json else reports.print_readable
    failures = answers = 0
    with ExitStack() as stack:
        add_row = csv and stack.enter_context(reports.isic_csv(csv, labels))
        for result in results:
            if isinstance(result, PhotoError):
                failures += 1
                reports.print_failure(result, as_json)
                continue
            answers += 1
            show(*result)
            if add_row:
                add_row(result.prediction)
        if not answers:
            raise typer.Exit(1)  # From inside the block, so that an earlier table stays.
    return failures


def _expand(path: str) -> Iterable[str | PhotoError]:
    if path == _STANDARD_INPUT or not os.path.isdir(path):
        return [path]
    try:
        photos = list(filter(is_photo, files_under(path)))
    except OSError as error:
        return [PhotoError(path, f"{error.filename} cannot be listed ({error.strerror})")]
    return photos or [PhotoError(path, "the folder holds no photos")]
