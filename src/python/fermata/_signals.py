"""Keeps the component's signal handlers in place, beside Python's.

The native handler sets the stop flag at once, whatever the interpreter is doing, and then calls
Python's. Python can't see it, so a handler of ours stands in Python's table too. That one keeps
SIGINT from raising `KeyboardInterrupt` in mid-update, and still stops the run if a library has
replaced the native handler and "restored" it.
"""

import _signal  # type: ignore[import-not-found]
import atexit
import contextlib
import fcntl
import os
import signal
import stat
import threading
from collections.abc import Callable
from types import FrameType

from fermata import _core
from fermata._types import Value

CAUGHT = (
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGXCPU,
)

_listeners: list[Callable[[int], None]] = []
_replaced: dict[int, Value] = {}
_calling: set[int] = set()
_readers: list[int] = []
_checked: list[Value] = []
_received = 0


def _handle(number: int, frame: FrameType | None) -> None:
    global _received
    if number != signal.SIGUSR1:
        if not _received:
            _keep_pipes_open()
        _received = _received or number
        for listener in _listeners:
            listener(number)
    replaced = _replaced.get(number)
    # The replaced handler may call this one in turn.
    if callable(replaced) and replaced is not signal.default_int_handler and number not in _calling:
        _calling.add(number)
        try:
            replaced(number, frame)
        finally:
            _calling.remove(number)


def _keep_pipes_open() -> None:
    """A signal to the whole job also ends a `tee` behind it, and the next `print` would raise an
    error in mid-update. So this process becomes a second reader, which reads nothing."""
    for descriptor in 1, 2:
        with contextlib.suppress(OSError):
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                _readers.append(os.open(f"/proc/self/fd/{descriptor}", os.O_RDONLY | os.O_NONBLOCK))
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


def catch(listener: Callable[[int], None]) -> None:
    """Catches the signals until `release` has been called for every listener."""
    global _received
    if not _listeners:
        _received = 0
        while _readers:
            os.close(_readers.pop())
    _listeners.append(listener)
    catch_again()


def catch_again() -> None:
    """Takes the signals back from any handler that has been installed since, and will call that."""
    if _is_main_thread():
        for number in CAUGHT:
            handler = signal.getsignal(number)
            if handler is not _handle and (
                number in _replaced or handler not in (signal.SIG_IGN, None)
            ):
                _replaced[number] = signal.signal(number, _handle)
    _core.catch_signals()
    _checked[:] = map(_signal.getsignal, CAUGHT)


def check() -> None:
    """Calls `catch_again` if a handler has changed. It is quick enough for every update."""
    if list(map(_signal.getsignal, CAUGHT)) != _checked:  # `signal.getsignal` is far slower.
        catch_again()


def release(listener: Callable[[int], None], exiting: bool) -> int:
    """Returns the stop signal that has come, or 0.

    For a process that is `exiting`, all signals but SIGINT stay harmless. A launcher repeats them,
    and that must neither cut `finally` code short nor change the exit status.
    """
    _listeners.remove(listener)
    if _listeners:
        return _received
    later = {number: signal.getsignal(number) for number in _replaced}
    received = _core.release_signals()
    if _is_main_thread():
        for number, handler in later.items():
            if handler is not _handle:
                del _replaced[number]
                signal.signal(number, handler)
            elif not exiting or number == signal.SIGINT:
                signal.signal(number, _replaced.pop(number))
    return received or _received


@atexit.register
def _ignore_during_shutdown() -> None:
    """Python drops its handlers before it unloads its modules, which takes a second with torch."""
    for number in _replaced:
        if signal.getsignal(number) is _handle:
            signal.signal(number, signal.SIG_IGN)


def _forget_in_child() -> None:
    _listeners.clear()
    if _replaced:
        _core.release_signals()
    for number in list(_replaced):
        replaced = _replaced.pop(number)
        if signal.getsignal(number) is _handle:
            signal.signal(number, replaced)


os.register_at_fork(after_in_child=_forget_in_child)
