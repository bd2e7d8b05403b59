"""The C++ component. A call that works or waits releases the GIL, and fails with an `Exit`."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias

# An address, a size in bytes, and the index of a CUDA card or -1 for the host.
_Memory: TypeAlias = tuple[int, int, int]

version: str

def checksum(memory: _Memory, /) -> str: ...
def parse_duration(text: str, /) -> timedelta: ...
def follow_parent(parent: int, signal: int, /) -> None: ...
def catch_signals() -> None:
    """Installs the handlers, or installs them again."""

def release_signals() -> int:
    """Restores the earlier handlers. Returns the stop signal that has come, or 0."""

class Generation:
    @property
    def directory(self) -> Path: ...
    def has(self, name: str, /) -> bool: ...
    def read(self, name: str, /) -> bytes: ...
    def read_ranges(self, name: str, ranges: Sequence[tuple[int, _Memory]], /) -> None: ...
    def for_later(self) -> Generation:
        """Returns a copy that may be read after the load, until the run's next save."""

class StoreOptions:
    lock_wait: timedelta
    keep_last: int
    snapshot_bytes: int

class Ranks:
    rank: int
    count: int
    on_this_machine: int

class MirrorOptions:
    destination: bytes
    timeout: timedelta

    def attach(self, name: str, path: Path, is_selected: bool, /) -> None:
        """Of a folder that `is_selected`, only what `Run.select` names goes up."""

class RunOptions:
    save_every: int
    save_interval: timedelta
    keep_every: int
    time_limit: timedelta | None
    stop_file: Path
    grace: timedelta
    state_bytes: int
    ranks: Ranks
    store: StoreOptions
    mirror: MirrorOptions

    def watch_notices(self, cloud: str, /) -> None: ...

class Run:
    def __init__(
        self,
        folder: Path,
        options: RunOptions,
        save: Callable[[], Sequence[tuple[str, bytes, Sequence[_Memory]]]],
        load: Callable[[Generation], None],
        log: Callable[[bool, bytes], None],
        agree: Callable[[list[int]], list[int]],
        /,
    ) -> None:
        """`save` returns each file's name, its first bytes, and the memory that follows them. That
        must stay valid until the call that has caused the save returns. `log` is told whether its
        line is a warning. `agree` returns the largest of each number among the ranks.
        """

    def after_update(self) -> bool: ...
    def after_other_work(self) -> bool: ...
    def finish(self) -> int: ...
    def close(self) -> None: ...
    def select(self, attachment: str, only: Sequence[Path], /) -> None: ...
    def guard_exit(self, status: int, /) -> None: ...
    def request_stop(self, signal: int, /) -> None: ...
    def request_save(self) -> None: ...
    def stop_reason(self) -> str: ...
    @property
    def stop_requested(self) -> bool: ...
    @property
    def updates(self) -> int: ...
