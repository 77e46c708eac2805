"""`python -m benchmarks peers`."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from benchmarks.analysis.scoring import accuracy_of, unseen_samples
from benchmarks.photos import enlarged, photos_in, spread
from benchmarks.studies.peers import measuring
from benchmarks.studies.peers.contenders import PEERS, Contender, Own, Peer
from benchmarks.studies.peers.conversions import convert
from benchmarks.studies.peers.source import Source
from benchmarks.studies.peers.standings import Entry, accuracy_table, time_table
from benchmarks.studies.timing import in_fresh_process
from benchmarks.sweep.conditions import Monitor, warnings_for
from edge_runtime.datasets import Sample
from edge_runtime.errors import EdgeDermError
from edge_runtime.model_file import ModelInfo, read_info, read_split
from edge_runtime.model_file.store import find_model
from edge_runtime.support.extras import require_extra
from edge_runtime.support.progress import note
from train.cli import BackbonesOption, DataOption, read_and_report
from train.data.sampling import classes_in_turn


def peers(
    model: Annotated[str, typer.Argument(help="The checkpoint that the peers convert.")],
    data: DataOption,
    photos: Annotated[Path, typer.Option(help="The photos to time.")],
    ours: Annotated[
        list[str] | None, typer.Option(help="A model file or name; may repeat. Default: MODEL.")
    ] = None,
    threads: Annotated[
        list[int] | None, typer.Option(min=1, help="May repeat. Default: 1 and 2.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=0, help="With 0, only convert and score.")] = 9,
    count: Annotated[int, typer.Option(min=1, help="Photos in a turn.")] = 14,
    images: Annotated[int | None, typer.Option(min=1, help="Score only this many.")] = None,
    calibration: Annotated[int, typer.Option(min=1, help="Training images for the peers.")] = 140,
    keep: Annotated[Path, typer.Option(help="For the peers' files and scores.")] = Path(
        "runs/peers"
    ),
    kept_only: Annotated[
        bool, typer.Option("--kept-only", help="Leave out the peers that need converting.")
    ] = False,
    skip: Annotated[
        list[str] | None, typer.Option(help="Leave out peers whose name holds this; may repeat.")
    ] = None,
    backbones: BackbonesOption = None,
) -> None:
    """Time and score edge-derm beside stock LiteRT, Keras, ONNX Runtime and OpenVINO."""
    require_extra("train", "this benchmark")
    chosen = [p for p in PEERS if not any(word.lower() in p.title.lower() for word in skip or [])]
    if any(peer.title.startswith(("ONNX", "OpenVINO")) for peer in chosen):
        require_extra("peers", "this benchmark")
    from train.checkpoints.checkpoint import Checkpoint

    checkpoint, timed = Checkpoint.load(model), spread(photos_in(photos), count)
    own = [Own(find_model(name)) for name in ours or [model]]
    if len({each.title for each in own}) < len(own):
        raise EdgeDermError("--ours: two of the models have the same name")
    infos: dict[Contender, ModelInfo] = {each: read_info(each.path) for each in own}
    run, dataset = checkpoint.run, read_and_report(*data)
    peers_info = replace(infos[own[0]], labels=run.labels, malignant=run.malignant)
    splits = [checkpoint.split, *(read_split(each.path) for each in own)]
    samples = unseen_samples(dataset, splits, [*infos.values(), peers_info])[:images]
    infos |= dict.fromkeys(chosen, peers_info)
    drawn = classes_in_turn(checkpoint.split.samples(dataset, "train"), 0, calibration)
    name = run.architecture.model
    source = Source(model, name, [sample.path for sample in drawn], keep, backbones)

    contenders: list[Contender] = [*own, *(p for p in chosen if _is_ready(p, source, kept_only))]
    if len(contenders) == len(own):
        raise EdgeDermError("no peer is left to compare with")
    reference = contenders[len(own)]
    entries = _scored(contenders, reference, source, samples, infos)
    print(*accuracy_table(entries, reference.title), sep="\n", flush=True)

    monitor = Monitor()
    with tempfile.TemporaryDirectory() as scratch:
        large = enlarged(timed[0], 12, Path(scratch, "large.jpg"))
        for number in (threads or [1, 2]) if rounds else []:
            with monitor.counting_load():
                laps = in_fresh_process(
                    measuring.race, contenders, source, number, timed, large, rounds
                )
            print(f"\n{number} thread(s)", *time_table(entries, laps), sep="\n", flush=True)
    for warning in warnings_for(monitor.conditions()) if rounds else []:
        print(f"Warning: {warning}")


def _is_ready(peer: Peer, source: Source, kept_only: bool) -> bool:
    if peer.file is None or source.kept(peer.file).exists():
        return True
    if kept_only:
        print(f"Left out, since it is not converted: {peer.title}")
        return False
    note(f"Converting {source.name} for {peer.title}")
    in_fresh_process(convert, source, peer.file)  # A converter keeps gigabytes once it is done.
    return True


def _scored(
    contenders: Sequence[Contender],
    reference: Contender,
    source: Source,
    samples: Sequence[Sample],
    infos: Mapping[Contender, ModelInfo],
) -> list[Entry]:
    scores = {}
    for contender in contenders:
        if {sample.key for sample in samples} - measuring.kept_scores(contender, source).keys():
            note(f"Scoring {contender.title}")
            in_fresh_process(measuring.score, contender, source, samples)
        kept = measuring.kept_scores(contender, source)
        scores[contender] = np.array([kept[sample.key] for sample in samples])
    tops = {each: np.take(infos[each].labels, rows.argmax(1)) for each, rows in scores.items()}
    return [
        Entry(
            contender.title,
            isinstance(contender, Own),
            contender.explains,
            accuracy_of(samples, rows, infos[contender]),
            agreement=float(np.mean(tops[contender] == tops[reference])),
        )
        for contender, rows in scores.items()
    ]
