"""The ways in which a run ends its process, each with its exit status."""

import os


class Exit(SystemExit):
    """Ends the process with the status in `code`. `finally` and `atexit` code still runs.

    `except Exception` doesn't catch it. The message has been logged by the time it is raised.
    """

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(status)
        self.status = status
        self.message = message

    def __str__(self) -> str:
        return self.message


class Stopped(Exit):
    """The run was told to stop, and has saved. The same command resumes it."""

    def __init__(self, message: str = "stopped", status: int = 143) -> None:
        super().__init__(message, status)


class InputError(Exit):
    """The options, the state or the checkpoints are bad. Nothing was changed."""

    def __init__(self, message: str) -> None:
        super().__init__(message, 2)


class SaveError(Exit):
    """The state could not be saved. The previous checkpoint is still valid."""

    def __init__(self, message: str) -> None:
        super().__init__(message, 74)


class NotMirrored(Exit):
    """The state is saved on this machine, but has not reached the mirror."""

    def __init__(self, message: str) -> None:
        super().__init__(message, 75)


def exit_with(status: int, message: bytes) -> Exit:
    """Returns the exception for a failure of the C++ component."""
    kinds: dict[int, type[Exit]] = {2: InputError, 74: SaveError, 75: NotMirrored, 143: Stopped}
    return kinds.get(status, Exit)(os.fsdecode(message))
