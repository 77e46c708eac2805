"""Find the photos in a folder."""

import os
from collections.abc import Iterator

from edge_runtime.photo import dicom

PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp"),
    *(".tif", ".tiff", ".bmp", ".heic", ".heif", ".dcm", ".dicom"),
)
OVERLAY_SUFFIX, SHAP_SUFFIX = ".gradcam.png", ".shap.png"
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


def files_under(folder: str) -> Iterator[str]:
    """Every visible file below `folder`, in name order. A linked folder is entered once."""
    entered = {os.path.realpath(folder)}
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        unseen = []
        for name in sorted(filter(_is_visible, folders)):
            real = os.path.realpath(os.path.join(parent, name))
            if real not in entered:
                entered.add(real)
                unseen.append(name)
        folders[:] = unseen
        for name in sorted(filter(_is_visible, names)):
            yield os.path.join(parent, name)


def is_photo(path: str) -> bool:
    """Whether a file met in a folder is a photo: by its extension, or else by its first bytes."""
    name = path.lower()
    if name.endswith(PHOTO_SUFFIXES):
        return not name.endswith((OVERLAY_SUFFIX, SHAP_SUFFIX))
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        head = file.read(dicom.HEAD_BYTES)
    if dicom.is_dicom(head):
        return os.path.basename(name) != "dicomdir"  # A disc's index.
    return head.startswith((b"\xff\xd8\xff", b"\x89PNG")) or head[8:12] in (b"WEBP", b"heic")


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name not in _SYSTEM_FOLDERS


def _raise(error: OSError) -> None:
    raise error
