"""Arrays that pose as a card's are saved and loaded through the stand-in for the CUDA driver."""

import ctypes
import os
from pathlib import Path

import numpy as np
import pytest
from children import bits_of, expect_exact, start

import fermata
from fermata import _arrays

DRIVER = Path(fermata._core.__file__).parents[2] / "tests/python/libcuda.so.1"
pytestmark = pytest.mark.skipif(not DRIVER.exists(), reason="there is no CUDA Toolkit")


def job(folder, tick):
    ctypes.CDLL(DRIVER)
    weights, memory_of = np.zeros(1_300_001), _arrays.memory_of

    def on_a_card(array):
        address, size, _ = memory_of(array)
        return (address | 1 << 63, size, 0) if array is weights else (address, size, -1)

    _arrays.memory_of, _arrays.stamp = on_a_card, lambda array: array.tobytes()
    for _ in fermata.Run(folder, save_every=2, weights=weights).steps(8):
        weights += np.random.random(len(weights))
        tick()
    return bits_of(weights)


def test_a_state_on_a_card_resumes_exactly(tmp_path):
    expect_exact(job, tmp_path)


def test_a_copy_that_fails_commits_nothing(tmp_path, monkeypatch):
    monkeypatch.setitem(os.environ, "FERMATA_FAIL_COPIES", "1")
    ending = start(job, tmp_path)
    assert (ending.status, "cuMemcpyDtoHAsync_v2 failed with CUDA error 700" in ending.log) == (
        1,
        True,
    ), ending.log
    assert not list(tmp_path.glob("0*"))
