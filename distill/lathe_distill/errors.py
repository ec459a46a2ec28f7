"""The one error that is shown without a traceback."""


class DistillError(Exception):
    """Something that the user can mend. The message names the cause and the remedy."""
