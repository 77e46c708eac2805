"""Faults in what a user supplied. Each message is one line that names the file and the cause."""


class EdgeDermError(Exception):
    """Base of every error that the commands show without a traceback."""


class PhotoError(EdgeDermError):
    """A photo cannot be read."""

    def __init__(self, name: str, cause: str) -> None:
        super().__init__(name, cause)
        self.name = name
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.name}: {self.cause}"


class PhotoTooLargeError(PhotoError):
    """A photo is past a limit, and may be sound."""


class UnreadableError(EdgeDermError):
    """The cause of a `PhotoError`, raised by a decoder that does not know the photo's name."""


class TooLargeError(UnreadableError):
    """The cause of a `PhotoTooLargeError`."""


class ModelError(EdgeDermError):
    """A model file or checkpoint is missing, damaged or not ours."""


class DelegateError(ModelError):
    """A delegate cannot run a model here."""


class DataError(EdgeDermError):
    """A labelled data set cannot be used as it is."""


class CheckFailedError(EdgeDermError):
    """The call was right, but its result failed a check and was not kept."""
