"""When a run saves and stops."""

import math
import os
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TypeAlias

from fermata import _core
from fermata.errors import InputError

# Seconds, or a text such as "500ms", "15min" or "1.5h".
Duration: TypeAlias = float | str | timedelta
PathLike: TypeAlias = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of a `Trainer`. `Run` takes the same ones as keywords. 0 means "never"."""

    # The checkpoint store. By default it is `fermata` in the trainer's output folder.
    folder: PathLike | None = None
    save_every: int = 0
    save_interval: Duration = "15min"
    # Also save at each multiple of this many updates, and keep that checkpoint for good.
    keep_every: int = 0
    keep_last: int = 2
    # Stop early enough to have saved by then. Slurm's end time counts too, unless this is 0.
    time_limit: Duration | None = None
    stop_file: PathLike | None = None
    # End the process within this time of a stop, with status 74 if the save can't make it.
    grace: Duration = 0
    lock_wait: Duration = "2min"
    # The most memory that a background save may take. Without enough, training waits for saves.
    snapshot_bytes: int | None = None
    # Copy the checkpoints to this folder, or to s3://, gs:// or az://, and resume from there.
    mirror: PathLike | None = None
    # Files and folders of your own that go to the mirror too, such as a best model.
    mirror_files: Collection[PathLike] = ()
    # How long a start or an end keeps trying a mirror that fails.
    mirror_timeout: Duration = 30
    # Stop on the preemption notice of "aws", "gcp" or "azure".
    preemption_notice: str | None = None

    def _native(self) -> _core.RunOptions:
        options = _core.RunOptions()
        options.save_every = _count("save_every", self.save_every)
        options.save_interval = _duration("save_interval", self.save_interval)
        options.keep_every = _count("keep_every", self.keep_every)
        options.store.keep_last = _count("keep_last", self.keep_last, least=2, most=2**31 - 1)
        options.grace = _duration("grace", self.grace)
        options.store.lock_wait = _duration("lock_wait", self.lock_wait)
        if self.time_limit is not None:
            options.time_limit = _duration("time_limit", self.time_limit)
        if self.stop_file is not None:
            options.stop_file = Path(self.stop_file)
        if self.snapshot_bytes is not None:
            options.store.snapshot_bytes = _count("snapshot_bytes", self.snapshot_bytes)
        if self.preemption_notice is not None:
            try:
                options.watch_notices(ascii(self.preemption_notice).strip("'"))
            except InputError as error:
                raise InputError(f"preemption_notice: {error}") from None
        self._set_mirror(options.mirror)
        return options

    def _set_mirror(self, mirror: _core.MirrorOptions) -> None:
        mirror.timeout = _duration("mirror_timeout", self.mirror_timeout)
        if self.mirror is None:
            return
        mirror.destination = os.fsencode(self.mirror)
        if not mirror.destination:
            raise InputError("mirror is empty; give None for a run that has no mirror")
        given = self.mirror_files
        files = [given] if isinstance(given, str | os.PathLike) else given
        paths = [Path(os.path.abspath(file)) for file in files]  # noqa: PTH100
        for path in paths:
            if sum(other.name == path.name for other in paths) > 1:
                raise InputError(f"mirror_files has two that are named '{path.name}'")
            mirror.attach(f"own-{path.name}", path, False)


def _count(name: str, value: int, least: int = 0, most: int = 2**63) -> int:
    if not hasattr(value, "__index__") or not least <= value <= most:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def _duration(name: str, value: Duration) -> timedelta:
    if isinstance(value, str):
        try:
            return _core.parse_duration(value)
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float) or not 0 <= seconds < 1e9:
        raise InputError(f"{name} must be a time such as 90 or '15min', not {value!r}")
    return timedelta(milliseconds=math.ceil(seconds * 1000))
