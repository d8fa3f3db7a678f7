"""The errors that tensorcompat raises."""


class Error(Exception):
    """The base of every tensorcompat error."""

    # Each enclosing op overwrites this, so the message names the one that the user called.
    _op: str | None = None

    def __str__(self) -> str:
        message = super().__str__()
        return f"{self._op}: {message}" if self._op else message


class ArgumentError(Error, ValueError):
    """A call breaks a rule of the op."""


class UnsupportedError(Error):
    """The call is valid, but this backend cannot give the right result."""


class BackendUnavailableError(Error):
    """A backend is not installed, or fails to load."""


class PortError(Error):
    """A model cannot be ported, or its port differs from it."""


class FormatError(Error):
    """A file is damaged, too new, or of another kind."""


def blame(op: str, error: Error | MemoryError) -> Error:
    """The error that the public function `op` raises in place of `error`."""
    if isinstance(error, MemoryError):
        error = ArgumentError(f"the result is too large to allocate ({error})")
    error._op = op
    return error
