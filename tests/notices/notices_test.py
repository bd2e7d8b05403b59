"""Tries the notices of each cloud's mock on `fermata run`. Its argument is the build folder.

It starts itself again under scripts/isolate, where no real metadata service can be reached.
"""

import os
import subprocess
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from metadata_mocks import MOCKS, Aws, Azure

ROOT = Path(__file__).resolve().parents[2]
sys.path.append(str(ROOT / "tests/system/clusters"))
from namespace import require_isolation, wait_until  # noqa: E402

WORKER = """
import signal, sys, time
signal.signal(signal.SIGUSR1, lambda *_: print("saves", flush=True))
signal.signal(signal.SIGTERM, lambda *_: (time.sleep(float(sys.argv[1])), sys.exit(143)))
print("works", flush=True)
time.sleep(100)
"""


class Notices(unittest.TestCase):
    def launch(self, mock, *options, seconds_to_stop=0, environment=None):
        """Returns the launcher, and a function that reads its log."""
        self.addCleanup(mock.close)
        log = Path(self.enterContext(tempfile.TemporaryDirectory()), "log")
        command = [FERMATA, "run", "--preemption-notice", mock.cloud, *options, "--"]
        with log.open("wb") as file:
            launcher = subprocess.Popen(
                [*command, sys.executable, "-c", WORKER, str(seconds_to_stop)],
                env=os.environ | mock.environment | (environment or {}),
                stdout=file,
                stderr=file,
            )
        self.addCleanup(launcher.wait)
        self.addCleanup(launcher.kill)
        wait_until(lambda: "works" in log.read_text() or launcher.poll(), log.read_text)
        return launcher, log.read_text

    @staticmethod
    def await_requests(mock, count):
        until = mock.requests + count
        wait_until(lambda: mock.requests >= until, lambda: mock.requests)

    def test_each_clouds_notice_stops_the_workers_and_a_raised_risk_asks_for_one_save(self):
        def check(kind):
            launcher, log = self.launch(mock := kind())
            if mock.cloud != "gcp":
                mock.is_at_risk = True
                wait_until(lambda: "saves" in log(), log)
            self.await_requests(mock, 6 if mock.cloud == "aws" else 2)
            self.assertIsNone(launcher.poll(), log())
            mock.preempt(120)
            self.assertEqual(launcher.wait(60), 143, log())
            self.assertEqual(log().count("saves"), mock.cloud != "gcp", log())
            self.assertRegex(
                log(), "; 30 s are left" if mock.cloud == "gcp" else r"; 1[12]\d s are"
            )
            self.assertNotIn("Warning", log())
            return mock

        with ThreadPoolExecutor() as pool:
            aws, *_ = pool.map(check, MOCKS)
        self.assertGreater(aws.refusals, 0, "a token must have expired")

    def test_the_workers_get_until_the_deadline_and_no_longer(self):
        patient, _ = self.launch(first := Aws(), "--grace", "0.1", seconds_to_stop=0.5)
        hurried, log = self.launch(second := Azure(), "--grace", "100", seconds_to_stop=100)
        first.preempt(60)
        second.preempt(5)
        self.assertEqual(patient.wait(60), 143)
        self.assertEqual(hurried.wait(60), 137)
        self.assertIn("the notice's time had run out", log())

    def test_a_garbled_service_causes_one_warning_and_is_asked_again(self):
        replies = [
            (200, b"\xff\x00{[" * 9),
            (200, b"[" * 100_000),
            (200, b"x" * 3_000_000),
            (200, b'{"action": [], "Events": [3, null, {"EventType": {}}], "a": '),
            (500, b"TRUE"),
            (302, b""),
        ]

        def check(case):
            (mock := case[0]()).fault = lambda: case[1]
            launcher, log = self.launch(mock)
            self.await_requests(mock, 3)
            self.assertIsNone(launcher.poll(), log())
            self.assertEqual(log().count("No preemption notice can be read"), 1, log())
            mock.preempt(120)
            mock.fault = None
            self.assertEqual(launcher.wait(60), 143, log())

        with ThreadPoolExecutor(len(replies)) as pool:
            list(pool.map(check, zip(MOCKS * 2, replies, strict=True)))

    def test_a_stop_does_not_wait_for_a_service_that_hangs_or_is_absent(self):
        asked, released = threading.Event(), threading.Event()
        (mock := Aws()).fault = lambda: (asked.set(), released.wait(), (200, b""))[-1]
        launcher, _ = self.launch(mock)
        self.addCleanup(released.set)
        asked.wait()
        launcher.terminate()
        self.assertEqual((launcher.wait(60), mock.requests), (143, 0))

        launcher, log = self.launch(Aws(), environment={Aws.variable: "http://127.0.0.1:9"})
        wait_until(lambda: "No preemption notice can be read" in log(), log)
        launcher.terminate()
        self.assertEqual(launcher.wait(60), 143)

    def test_nothing_is_asked_without_the_option_and_what_cannot_work_is_refused(self):
        self.addCleanup((mock := Aws()).close)
        for words, more, status, text in [
            ([], {}, 0, ""),
            (["--preemption-notice", "ibm"], {}, 2, "'ibm' is not aws, gcp or azure"),
            (["--preemption-notice", "aws"], {Aws.variable: "file:///x"}, 2, "an HTTP URL"),
            (["--preemption-notice", "aws"], {"AWS_EC2_METADATA_DISABLED": "TRUE"}, 2, "DISABLED"),
        ]:
            result = subprocess.run(
                [FERMATA, "run", *words, "--", "sleep", "0.1"],
                env=os.environ | mock.environment | more,
                capture_output=True,
                text=True,
            )
            self.assertEqual((result.returncode, mock.requests), (status, 0), result.stderr)
            self.assertIn(text, result.stderr)


def run_isolated():
    isolate = ROOT / "scripts/isolate"
    if subprocess.run([isolate, "true"]).returncode != 0:
        print("There is no network namespace for the mocks")
        sys.exit(1 if "FERMATA_REQUIRE_NAMESPACES" in os.environ else 77)
    os.execv(isolate, [isolate, sys.executable, "-B", __file__, "--isolated", *sys.argv[1:]])


if __name__ == "__main__":
    if sys.argv[1] != "--isolated":
        run_isolated()
    require_isolation()
    FERMATA = Path(sys.argv[2], "fermata").resolve()
    unittest.main(argv=[sys.argv[0], *sys.argv[3:]])
