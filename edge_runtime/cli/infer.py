"""`edge-derm infer`."""

import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from edge_runtime.answers.patient import SYMPTOMS, Patient
from edge_runtime.cascade import Cascade
from edge_runtime.classifier import Classifier
from edge_runtime.cli import reports, tables
from edge_runtime.cli.options import (
    DelegateOption,
    DelegateSettingsOption,
    ThreadsOption,
    key_values,
)
from edge_runtime.cli.results import Result, answered, as_lesions, by_lesion, with_patient
from edge_runtime.cli.startup import bound_allocator
from edge_runtime.errors import EdgeDermError, PhotoError
from edge_runtime.explanation.shapley import MAX_BUDGET, MIN_BUDGET
from edge_runtime.model_file.store import DEFAULT_MODEL, QUICK_MODEL
from edge_runtime.photo import PhotoSource
from edge_runtime.photo.folders import format_at, pictures_at
from edge_runtime.photo.sources import NamedPhoto, copy_of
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
        typer.Option(metavar="FILE", dir_okay=False, help="Write a row for every photo."),
    ] = None,
    isic_csv: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", dir_okay=False, help="Write ISIC's format, which scores refused photos."
        ),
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
        bool, typer.Option("--lesion", help="One answer for all the photos, or for each subfolder.")
    ] = False,
    flips: Annotated[
        bool, typer.Option("--flips", help="Average four mirrored views of each photo.")
    ] = False,
    cascade: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="A larger model, asked where it could matter."),
    ] = None,
    age: Annotated[float | None, typer.Option(metavar="YEARS", help="The patient's.")] = None,
    site: Annotated[
        str | None, typer.Option(metavar="NAME", help="Where on the body, such as face or back.")
    ] = None,
    symptoms: Annotated[
        str | None, typer.Option(metavar="A,B", help=f"Any of {', '.join(SYMPTOMS)}, or none.")
    ] = None,
) -> None:
    """Classify photos of skin lesions."""
    paths = paths or []
    if not paths and camera is None:
        raise EdgeDermError("give a photo, a folder or --camera")
    if paths.count(_STANDARD_INPUT) > 1:
        raise EdgeDermError("-: standard input can be read only once")
    if table := next((path for path in (csv, isic_csv) if path and format_at(str(path))), None):
        raise EdgeDermError(f"{table}: a table would overwrite a photo; name it such as out.csv")
    if csv and isic_csv and csv.resolve() == isic_csv.resolve():
        raise EdgeDermError(f"{csv}: --csv and --isic-csv need a file each")
    if not explain and (label or companion or shap_budget):
        raise EdgeDermError("--label, --companion and --shap-budget go with --explain")
    patient = Patient.from_options(age, site, symptoms)
    bound_allocator()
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
    in_memory = _photos_without_a_file(paths, camera)
    names = [*paths, *[_CAMERA] * (camera is not None)]
    jobs_of = [(name, [name] if name in in_memory else pictures_at(name)) for name in names]
    lesions = by_lesion(jobs_of) if lesion else {}
    groups = lesions.values() if lesion else (jobs for _, jobs in jobs_of)
    jobs = [job for group in groups for job in group]

    def photo_for(name: str) -> PhotoSource:
        photo = in_memory.get(name, name)
        return figures.keeping(photo) if figures and not lesion else photo  # Only one is drawn.

    results = answered(answerer, jobs, photo_for)
    if len(jobs) > 1 and not (sys.stdout.isatty() or (figures and "shap" in figures.methods)):
        results = iter(track(results, "Classifying", len(jobs)))  # A terminal shows the answers.
    if lesion:
        results = as_lesions(answerer, lesions, results)
    results = with_patient(answerer, patient, results)
    if figures:
        results = figures.added_to(results)
    failures = _report(results, as_json, csv, isic_csv, classifiers[0].info.labels)
    if not as_json:
        reports.print_footer([classifier.info for classifier in classifiers])
    raise typer.Exit(1 if failures else 0)


def _photos_without_a_file(paths: Sequence[str], camera: str | None) -> dict[str, PhotoSource]:
    photos: dict[str, PhotoSource] = {}
    if _STANDARD_INPUT in paths:
        photos[_STANDARD_INPUT] = copy_of(sys.stdin.buffer)
    if camera is not None:
        from edge_runtime.photo.camera import capture

        photos[_CAMERA] = capture(camera)
    return {name: NamedPhoto(name, photo) for name, photo in photos.items()}


def _report(
    results: Iterable[Result],
    as_json: bool,
    csv: Path | None,
    isic_csv: Path | None,
    labels: Sequence[str],
) -> int:
    """Returns how many photos failed."""
    show = reports.print_json if as_json else reports.print_readable
    kinds = {csv: tables.answers_csv, isic_csv: tables.isic_csv}
    wanted = [(path, kind) for path, kind in kinds.items() if path]
    has_earlier_table = any(path.exists() for path, _ in wanted)
    failures = answers = 0
    with ExitStack() as stack:
        writers = [stack.enter_context(kind(path, labels)) for path, kind in wanted]
        for result in results:
            if isinstance(result, PhotoError):
                failures += 1
                reports.print_failure(result, as_json)
            else:
                answers += 1
                show(result.prediction, result.extra)
            for add_row in writers:
                add_row(result)
        if has_earlier_table and not answers:
            raise typer.Exit(1)  # From inside the block, so that the earlier table stays.
    if not answers:
        raise typer.Exit(1)
    return failures
