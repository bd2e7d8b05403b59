"""Runs a Python job under the scheduler. Its argument is the module built from c_interface.cpp."""

import ctypes
import pickle
import signal
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from ctypes import CFUNCTYPE, POINTER, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

MODULE = ctypes.CDLL(sys.argv.pop(1))
MODULE.catchSignals.restype = c_void_p
MODULE.releaseSignals.argtypes = [c_void_p]
MODULE.train.argtypes = [c_char_p, c_uint64, c_void_p, c_char_p, c_size_t]
UPDATES = 30
UNDISTURBED = [(update, update // 7 * 10 + update % 7) for update in range(UPDATES)]


class Callbacks(ctypes.Structure):
    _fields_ = (
        ("build", CFUNCTYPE(c_int, c_uint64, c_uint64, POINTER(c_double))),
        ("compute", CFUNCTYPE(c_int, c_double, c_uint64)),
        ("apply", CFUNCTYPE(c_int)),
        ("save", CFUNCTYPE(c_int, c_char_p)),
        ("load", CFUNCTYPE(c_int, c_char_p)),
    )


class Job:
    """Its state lists the batches that it has applied. `event` happens in one update's compute."""

    def __init__(self, folder, event=lambda: 0, at=10):
        self.folder, self.event, self.at, self.state = folder, event, at, []

    def build(self, epoch, index, batch):
        batch[0] = epoch * 10 + index
        return 0

    def compute(self, batch, update):
        self.gradient = (update, batch)
        return (self.event() or 0) if update == self.at else 0

    def apply(self):
        self.state.append(self.gradient)
        return 0

    def save(self, file):
        Path(file.decode()).write_bytes(pickle.dumps(self.state))
        return 0

    def load(self, file):
        self.state = pickle.loads(Path(file.decode()).read_bytes())
        return 0

    def run(self):
        callbacks = Callbacks(*(kind(getattr(self, name)) for name, kind in Callbacks._fields_))
        error = ctypes.create_string_buffer(200)
        status = MODULE.train(bytes(self.folder), UPDATES, ctypes.byref(callbacks), error, 200)
        return status, error.value.decode() or self.state


class Binding(unittest.TestCase):
    def setUp(self):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folders = [Path(scratch.name, name) for name in "ab"]

    def test_sigterm_stops_the_runs_of_two_threads_and_reaches_pythons_handler_too(self):
        seen = []
        signal.signal(signal.SIGTERM, lambda number, _: seen.append(number))
        handlers = MODULE.catchSignals()
        both = threading.Barrier(2, action=lambda: signal.raise_signal(signal.SIGTERM))
        jobs = [Job(folder, event=lambda: both.wait() * 0) for folder in self.folders]
        with ThreadPoolExecutor(2) as threads:
            results = list(threads.map(Job.run, jobs))
        MODULE.releaseSignals(handlers)
        self.assertEqual(results, [(143, UNDISTURBED[:10])] * 2)
        self.assertEqual(seen, [signal.SIGTERM])
        for folder in self.folders:
            self.assertEqual(Job(folder, event=lambda: 1, at=9).run(), (0, UNDISTURBED))

    def test_a_failure_comes_back_as_a_status_and_a_message(self):
        failing = Job(self.folders[0], event=lambda: 1)
        self.assertEqual(failing.run(), (1, "a callback has failed"))
        self.assertEqual(Job(self.folders[0]).run(), (0, UNDISTURBED))


if __name__ == "__main__":
    unittest.main()
