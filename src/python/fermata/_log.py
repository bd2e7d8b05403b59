"""The logger "fermata". It writes to stderr if the program has set up no logging."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fermata import _ranks
from fermata.errors import Exit, Stopped

_logger = logging.getLogger("fermata")
if _logger.level == logging.NOTSET:
    _logger.setLevel(logging.INFO)


def _write(level: int, line: str) -> None:
    if _ranks.count() > 1:
        line = f"[rank {_ranks.rank()}] {line}"
    if _logger.hasHandlers():
        _logger.log(level, "%s", line)
    elif _logger.isEnabledFor(level):
        try:
            sys.stderr.write(f"[fermata] {line}\n")
        except OSError:
            pass  # A log on a full disk must not change the exit status.


def info(line: str) -> None:
    if _ranks.rank() == 0:
        _write(logging.INFO, line)


def warn(line: str) -> None:
    _write(logging.WARNING, line)


@contextmanager
def logging_failure() -> Iterator[None]:
    """Logs the message of an `Exit` once, since Python prints none."""
    try:
        yield
    except Exit as error:
        if not isinstance(error, Stopped) and not vars(error).get("_logged"):
            vars(error)["_logged"] = True
            _write(logging.ERROR, f"Error: {error}")
        raise
