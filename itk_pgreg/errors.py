"""The errors that callers can act on."""


class InputError(ValueError):
    """A call or a file that cannot be used. The message names it and gives the cause."""


class Aborted(RuntimeError):
    """An observer asked for the job to stop."""


class NotAnImage(InputError):
    """A sound file that holds no image, such as a note or a dose report."""


def cause_of(error: Exception) -> str:
    """For a person to read, with the file that it is about."""
    return f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
