"""What the library raises."""


class Error(Exception):
    """Any failure. On its own: one of a file, a download, memory or a device."""


class InvalidError(Error, ValueError):
    """An argument or an option is wrong. The message names it."""


class TooLongError(InvalidError):
    """The prompt does not fit the context."""


class ClosedError(Error):
    """The model is closed, or the process was forked while a model was open."""


class CancelledError(Error):
    """The stream was closed before it ended."""
