"""Find the photos in a folder."""

import os
from collections.abc import Callable, Iterator

from edge_runtime.errors import PhotoError
from edge_runtime.photo.formats import BY_SUFFIX, HEAD_BYTES, Format, format_of

OVERLAY_SUFFIX, SHAP_SUFFIX = ".gradcam.png", ".shap.png"
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def _raise(error: OSError) -> None:
    raise error


def files_under(folder: str, on_error: Callable[[OSError], None] = _raise) -> Iterator[str]:
    """Every visible file below `folder`, in name order. A linked folder is entered once."""
    entered = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=on_error, followlinks=True):
        unseen = []
        for name in sorted(filter(_is_visible, folders)):
            real = os.path.realpath(os.path.join(parent, name))
            if real not in entered:
                entered.add(real)
                unseen.append(name)
        folders[:] = unseen
        for name in sorted(filter(_is_visible, names)):
            yield os.path.join(parent, name)


def pictures_at(path: str) -> list[str | PhotoError]:
    """The path itself or, for a folder, each picture in it and each subfolder that is shut.

    A picture in a format that is not read is listed too, so that it gets its error.
    """
    if not os.path.isdir(path):
        return [path]
    found: list[str | PhotoError] = []

    def report(error: OSError) -> None:
        found.append(PhotoError(error.filename, f"the folder cannot be listed ({error.strerror})"))

    found.extend(file for file in files_under(path, report) if format_at(file))
    return found or [PhotoError(path, "the folder holds no photos")]


def is_photo(path: str) -> bool:
    """Whether a file met in a folder is a picture in a format that is read."""
    found = format_at(path)
    return found is not None and found.is_read


def format_at(path: str) -> Format | None:
    """By its suffix, or else by its first bytes. None for a figure, or for what is no picture."""
    name = os.path.basename(path).lower()
    if name.endswith((OVERLAY_SUFFIX, SHAP_SUFFIX)) or name == "dicomdir":  # A disc's index.
        return None
    if named := BY_SUFFIX.get(os.path.splitext(name)[1]):
        return named
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as file:
        return format_of(file.read(HEAD_BYTES))


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS
