"""Makes the workers of every `DataLoader` outlast a signal to the whole job, but not their parent.

Slurm signals all of a job's processes. If that ended a worker, PyTorch would raise an error at
whatever line the training is on, and nothing would be saved. This holds for a validation's loader
too, which a run never sees. So while a run is open, `DataLoader` starts its workers through here.
"""

import contextlib
import functools
import os
import signal
import time
import weakref
from collections.abc import Callable, Iterator

from fermata import _core, _signals
from fermata._types import Value, imported
from fermata.errors import InputError

_POLL_SECONDS = 0.05
# The parent ends a worker by this signal, in the place of SIGTERM.
_TERMINATE = signal.SIGRTMAX - 1
_BLOCKED = (*_signals.CAUGHT, _TERMINATE)
# Each with a weak reference to its loader.
_iterators: weakref.WeakKeyDictionary[Value, Value] = weakref.WeakKeyDictionary()
_start_unshielded: Value = None


class Interrupted(BaseException):
    """A stop has ended the wait for a batch."""


def shield() -> None:
    global _start_unshielded
    if (data := imported("torch.utils.data")) and not _start_unshielded:
        if not hasattr(data.DataLoader, "_get_iterator"):
            version = imported("torch").__version__
            raise InputError(
                f"torch {version} has no DataLoader._get_iterator, which Fermata needs"
            )
        _start_unshielded = data.DataLoader._get_iterator
        data.DataLoader._get_iterator = _start_shielded


def unshield() -> None:
    global _start_unshielded
    if _start_unshielded:
        imported("torch.utils.data").DataLoader._get_iterator = _start_unshielded
        _start_unshielded = None


@contextlib.contextmanager
def _replacing(target: Value, **values: Value) -> Iterator[None]:
    before = {name: getattr(target, name) for name in values}
    for name, value in values.items():
        setattr(target, name, value)
    try:
        yield
    finally:
        for name, value in before.items():
            setattr(target, name, value)


def _start_shielded(loader: Value) -> Value:
    if loader.num_workers == 0:
        return _start_unshielded(loader)
    import multiprocessing.resource_tracker

    import torch

    changes = {
        "worker_init_fn": functools.partial(_start_worker, os.getpid(), loader.worker_init_fn)
    }
    if loader.persistent_workers and loader.generator is None:
        # Each process would otherwise draw one number from the global generator, at its first pass.
        changes["generator"] = torch.Generator().manual_seed(torch.initial_seed())
    method = (loader.multiprocessing_context or multiprocessing).get_start_method()
    if method == "forkserver":  # The server would pass the blocked signals on to all its children.
        changes["multiprocessing_context"] = torch.multiprocessing.get_context("spawn")

    # A worker inherits the blocked signals, so there is no moment at which one could end it.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED)
    try:
        if method != "fork":  # Starting this helper unblocks some.
            multiprocessing.resource_tracker.ensure_running()
            signal.pthread_sigmask(signal.SIG_BLOCK, _BLOCKED)
        with _replacing(loader, **changes):
            iterator = _start_unshielded(loader)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    for worker in iterator._workers:
        worker._popen.terminate = functools.partial(_terminate, weakref.proxy(worker._popen))
    _iterators[iterator] = weakref.ref(loader)
    return iterator


def _terminate(process: Value) -> None:
    process._send_signal(_TERMINATE)


def _start_worker(parent: int, then: Callable[[int], None] | None, worker: int) -> None:
    _core.follow_parent(parent, _TERMINATE)
    if then:
        then(worker)


def wait_only_until(iterator: Value, should_leave: Callable[[], bool]) -> None:
    """Makes the iterator's waits for its workers raise `Interrupted`."""
    try_to_get, owner = type(iterator)._try_get_data, weakref.proxy(iterator)

    def poll(timeout: float = 5) -> Value:
        deadline = time.monotonic() + timeout
        while not (result := try_to_get(owner, _POLL_SECONDS))[0] and time.monotonic() < deadline:
            if should_leave():
                raise Interrupted
        return result

    iterator._try_get_data = poll


def end(iterator: Value) -> None:
    """PyTorch would give each worker five seconds for a batch that nobody wants any more."""
    with _replacing(
        imported("torch.utils.data._utils"), MP_STATUS_CHECK_INTERVAL=2 * _POLL_SECONDS
    ):
        iterator._shutdown_workers()
    for worker in iterator._workers:
        worker.kill()  # A spawned one may still be importing.
        worker.join()
    loader = _iterators.pop(iterator, lambda: None)()
    if loader is not None and loader._iterator is iterator:
        loader._iterator = None  # So it starts new workers if it is used again.


def end_all() -> None:
    for iterator in list(_iterators):
        end(iterator)


os.register_at_fork(after_in_child=_iterators.clear)
