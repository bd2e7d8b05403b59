"""Finds the best time in which a folder's storage can write and sync so many bytes."""

import errno
import mmap
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BLOCK = 8 << 20
PAGE = 4096
LANES = min(max(len(os.sched_getaffinity(0)), 4), 16)


def write_file(path: Path, size: int, block: memoryview, direct: bool) -> None:
    file = os.open(path, os.O_WRONLY | os.O_CREAT | (os.O_DIRECT if direct else 0))
    try:
        if direct:
            os.posix_fallocate(file, 0, size)
        for offset in range(0, size, BLOCK):
            os.pwrite(file, block[: size - offset], offset)
        os.fsync(file)
    finally:
        os.close(file)


def seconds_to_write(folder: Path, size: int, threads: int, direct: bool) -> float:
    """Each thread has a file of its own. The files are removed again."""
    block = memoryview(mmap.mmap(-1, BLOCK))  # Direct I/O needs aligned memory.
    block[:] = os.urandom(BLOCK)
    paths = [folder / f"floor{thread}" for thread in range(threads)]
    each = -(-size // threads // PAGE) * PAGE
    try:
        start = time.perf_counter()
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda path: write_file(path, each, block, direct), paths))
        return time.perf_counter() - start
    except OSError as error:
        if direct and error.errno == errno.EINVAL:
            return float("inf")
        raise
    finally:
        for path in paths:
            path.unlink(missing_ok=True)
        os.sync()


def disk_floor(folder: Path, size: int) -> float:
    """Tries one thread and several, with the page cache and without."""
    ways = [(threads, direct) for direct in (False, True) for threads in (1, LANES)]
    return min(seconds_to_write(folder, size, *way) for way in ways)
