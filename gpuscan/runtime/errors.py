"""The errors that reach a user as one message, without a traceback."""


class GpuscanError(Exception):
    """A run cannot go on; the message names the cause and the remedy."""


class InputError(GpuscanError, ValueError):
    """A file, an array or an option is unusable or ambiguous."""


class BackendError(GpuscanError, RuntimeError):
    """A backend cannot run on this machine, or gave a wrong answer in its self-check."""
