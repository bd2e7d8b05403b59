"""Has helpers for the tests of real schedulers, which run under scripts/isolate."""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from pathlib import Path

PATIENCE_SECONDS = 120


def require_isolation() -> None:
    tunnels = {"lo", "sit0", "tunl0", "ip6tnl0", "gre0", "gretap0", "erspan0"}  # They are down.
    if {name for _, name in socket.if_nameindex()} - tunnels:
        raise SystemExit("Run this under scripts/isolate.")


def neighbours() -> dict[int, str]:
    """Returns the names of the other living processes in this network namespace."""
    own = Path("/proc/self/ns/net").readlink()
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (process / "ns/net").readlink() == own and int(process.name) != os.getpid():
                found[int(process.name)] = (process / "comm").read_text().strip()
    return found


def wait_until(holds: Callable[[], object], describe: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(describe())
        time.sleep(0.05)
