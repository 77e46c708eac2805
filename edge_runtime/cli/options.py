"""The options that choose a model and where it runs, for every command that takes them."""

from typing import Annotated

import typer

from edge_runtime.classifier import MAX_THREADS
from edge_runtime.errors import EdgeDermError

ModelOption = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="plus, lite, fm6, fm6-fast or a model file.")
]
DelegateOption = Annotated[
    str, typer.Option(metavar="auto|cpu|gpu|npu|LIBRARY", help="Where to run the model.")
]
DelegateSettingsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="KEY=VALUE", help="An option for a delegate library; may repeat."),
]
ThreadsOption = Annotated[
    int | None,
    typer.Option(min=1, max=MAX_THREADS, metavar="N", help="Default: the cores, up to 4."),
]


def key_values(options: list[str]) -> dict[str, str]:
    if malformed := [option for option in options if option.find("=") < 1]:
        raise EdgeDermError(f"--delegate-option {malformed[0]}: write it as KEY=VALUE")
    return {key: value for key, _, value in (option.partition("=") for option in options)}
