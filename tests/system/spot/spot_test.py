"""Preempts jobs whose disks vanish, against a real S3 server. scripts/check-spot runs it, and
passes the program and SeaweedFS. With FERMATA_THOROUGH, each job is preempted 50 times."""

import contextlib
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

import torch
import yaml
from listings import ROOT
from metadata_mocks import MOCKS, Aws
from namespace import neighbours, wait_until
from s3_server import SECRET, S3Server

FERMATA, WEED = (Path(sys.argv.pop(1)).resolve() for _ in range(2))
PREEMPTIONS = 50 if "FERMATA_THOROUGH" in os.environ else 6
NO_END = 10**9


def setUpModule():
    global S3
    S3 = unittest.enterModuleContext(
        S3Server(WEED, Path(unittest.enterModuleContext(tempfile.TemporaryDirectory())))
    )


def is_uploading():
    """Whether rclone is at work on a checkpoint's files."""
    for process, name in neighbours().items():
        with contextlib.suppress(OSError):
            files = map(os.readlink, Path(f"/proc/{process}/fd").iterdir())
            if name == "rclone" and any(re.search(r"/up/.*/\d+/.*\.(npz|safet)", f) for f in files):
                return True
    return False


class Machine:
    """Runs the ranks of one job on a disk that is empty but for the job's input."""

    def __init__(self, test, end, mirror, *options, environment=None):
        self.disk = test.folder / "disk"
        self._log = test.folder / "log"
        self._log.write_text("")
        shutil.rmtree(self.disk, ignore_errors=True)
        shutil.copytree(test.folder / "input", self.disk)
        self.ranks = []
        for own in test.environments():
            with self._log.open("ab") as log:
                self.ranks.append(
                    subprocess.Popen(
                        [*test.command(end, mirror), *options],
                        cwd=self.disk,
                        env=S3.environment | own | (environment or {}),
                        stdout=log,
                        stderr=log,
                        start_new_session=True,
                    )
                )
            test.addCleanup(self.ranks[-1].wait)
            test.addCleanup(self.ranks[-1].kill)

    def log(self):
        return self._log.read_text()

    def wait_for(self, pattern):
        wait_until(lambda: re.search(pattern, self.log()), self.log)

    def updates(self):
        """A validation that a stop has left runs again, under the last update's number."""
        training = re.sub(r"\[valid\].*", "", self.log())
        return [int(update) for update in re.findall(r"Up\. (\d+) ", training)]

    def train(self, updates):
        wait_until(lambda: (seen := self.updates()) and seen[-1] - seen[0] >= updates, self.log)

    def signal(self, number):
        for rank in self.ranks:
            rank.send_signal(number)

    def statuses(self):
        statuses = {rank.wait(120) for rank in self.ranks}
        wait_until(lambda: "rclone" not in neighbours().values(), neighbours)
        return statuses


class SpotJob:
    """What is asked of every kind of job."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" a'b")))
        (self.folder / "input").mkdir()
        self.prefix = self.id().partition(".")[2]
        self.mirror = f"s3://runs/{self.prefix}"

    def environments(self):
        return [{}]

    def preempt(self, how, draw):
        """Returns the machine once it is gone, and whether its status promises an upload."""
        if how == "down at the start":
            S3.kill_gateway()
        slow = {"RCLONE_BWLIMIT": "4M"} if "upload" in how else {}
        machine = Machine(self, NO_END, self.mirror, environment=slow)
        if how == "down at the start":
            machine.wait_for("Trying the mirror .* again")
            S3.start_gateway()
        machine.train(draw.randint(1, 40))
        if how == "down at the stop":
            S3.kill_gateway()
            machine.wait_for("The upload to the mirror .* has failed")
        if how not in ("kill", "kill in an upload"):
            machine.signal(signal.SIGTERM)
        if how == "kill in the stop's upload":
            machine.wait_for("Saved on this machine; waiting")
        if "upload" in how:
            wait_until(is_uploading, machine.log)
        if "kill" in how:
            machine.signal(signal.SIGKILL)
        status = -9 if "kill" in how else 75 if how == "down at the stop" else 143
        self.assertEqual(machine.statuses(), {status}, f"{how}\n{machine.log()}")
        if how == "down at the stop":
            self.assertIn("is saved on this machine, but has not reached", machine.log())
            S3.start_gateway()
        self.assertNotRegex(machine.log(), f"{SECRET}|damaged|Another process")
        return machine, status == 143

    def test_it_ends_with_the_undisturbed_bits_though_each_preemption_wipes_its_disk(self):
        draw = random.Random(1)
        kinds = ["stop", "kill in an upload", "down at the stop", "kill in the stop's upload"]
        kinds += ["down at the start", "kill", "stop", "kill in an upload", "stop", "kill"]
        promised = reached = torn = most = 0
        for how in itertools.islice(itertools.cycle(kinds), PREEMPTIONS):
            machine, is_mirrored = self.preempt(how, draw)
            self.assertGreater(machine.updates()[0], promised, machine.log())
            reached = max(reached, *machine.updates())
            if is_mirrored:
                promised = int(re.search(r"Stopped by SIGTERM \w+ update (\d+)", machine.log())[1])
            objects = S3.objects(self.prefix)
            folders = {name.rpartition("/")[0] for name in objects if "/attached/" not in name}
            folders = {folder for folder in folders if folder.count("/") == 2}
            torn += any(f"{folder}/manifest.yml" not in objects for folder in folders)
            one = max(sum(n for k, n in objects.items() if k.startswith(f)) for f in folders)
            most = max(most, sum(objects.values()) / one)
        self.assertGreater(torn, 0, "no preemption has cut an upload short")
        self.assertLess(most, 8)

        results = []
        for mirror in self.mirror, self.mirror, None:
            machine = Machine(self, reached + 30, mirror)
            self.assertEqual(machine.statuses(), {0}, machine.log())
            results.append((self.result(machine.disk), machine.log().count("Up. ")))
        self.assertEqual([results[0][0], results[1]], [results[2][0], (results[2][0], 0)])
        self.check_mirror(S3.objects(self.prefix))
        print(
            f"{PREEMPTIONS} preemptions in {reached + 30} updates; {torn} left a torn upload; "
            f"the mirror held at most {most:.1f} checkpoints' bytes",
            file=sys.stderr,
        )

    def check_mirror(self, objects):
        self.assertLessEqual(sum(name.endswith("manifest.yml") for name in objects), 3)

    def stop_by_notice(self, mock, *options, **environment):
        self.addCleanup(mock.close)
        environment |= mock.environment | {"AWS_EC2_METADATA_DISABLED": "", "no_proxy": "127.0.0.1"}
        machine = Machine(self, NO_END, self.mirror, *options, environment=environment)
        machine.train(3)
        mock.preempt(120)
        self.assertEqual(machine.statuses(), {143}, machine.log())
        self.assertRegex(machine.log(), "(?s)Mirrored checkpoint.*Stopped by a preemption notice")
        return machine


class Trainer(SpotJob, unittest.TestCase):
    def setUp(self):
        super().setUp()
        subprocess.run([ROOT / "scripts/make_numbers.py", self.folder / "input"], check=True)
        for side in "en", "de":
            lines = (self.folder / f"input/train.{side}").read_text().splitlines(True)
            (self.folder / f"input/valid.{side}").write_text("".join(lines[:50]))

    def command(self, end, mirror):
        data = "-t train.en train.de -v built.yml built.yml --valid-sets valid.en valid.de"
        options = (
            f"--after {end} --cpu-threads 1 --disp-freq 1 --save-freq 25 --valid-freq 30 "
            "--keep-best --early-stopping 0 --valid-metrics ce-mean-words"
        )
        words = [FERMATA, "-c", ROOT / "configs/demo.yml", *data.split(), *options.split()]
        return words + (["--mirror", mirror] if mirror else [])

    def result(self, disk):
        files = ["", ".optimizer.npz", ".progress.yml", ".best-ce-mean-words.npz"]
        self.assertEqual(list(disk.glob("*.old*")), [])
        return [hash((disk / f"model.npz{ending}").read_bytes()) for ending in files]

    def check_mirror(self, objects):
        super().check_mirror(objects)
        # The vocabulary and the corpus have gone up once, from the first machine.
        once = [name for name in objects if re.search(r"/vocabulary|/corpus/\d", name)]
        self.assertEqual([name[:15] for name in once], ["starts/00000001"] * 2, once)
        machine = Machine(self, NO_END, self.mirror)
        machine.train(1)
        self.assertNotRegex(machine.log(), "Preparing|Building")

    def test_each_clouds_notice_ends_in_a_mirrored_stop(self):
        for kind in MOCKS:
            self.stop_by_notice(kind(), "--preemption-notice", kind.cloud)

    def test_a_mirror_that_cannot_be_used_is_an_error_and_never_a_fresh_start(self):
        quick = ["--mirror-timeout", "0"]
        for mirror, environment, status, text in [
            ("s3://no-such-bucket/run", {}, 2, "doesn't exist; create it first"),
            (self.mirror, {"PATH": "/nowhere"}, 2, "needs rclone"),
            (self.mirror, {"AWS_SECRET_ACCESS_KEY": "wrong"}, 1, ": 403"),
            (self.mirror, {"AWS_ENDPOINT_URL": "http://127.0.0.1:9"}, 1, "connection refused"),
            (self.mirror, {"RCLONE_DRY_RUN": "true"}, 1, "is not there"),
        ]:
            machine = Machine(self, 5, mirror, *quick, environment=environment)
            self.assertEqual(machine.statuses(), {status}, machine.log())
            self.assertIn(text, machine.log())
            self.assertEqual((machine.updates(), list(machine.disk.glob("model*"))), ([], []))

    def test_a_stop_that_has_no_time_for_its_upload_exits_with_75_also_behind_a_launcher(self):
        slow = {"RCLONE_BWLIMIT": "100k"}
        machine = Machine(self, NO_END, self.mirror, "--grace", "2", environment=slow)
        machine.train(3)
        machine.signal(signal.SIGTERM)
        self.assertEqual(machine.statuses(), {75}, machine.log())
        self.assertIn("the time has run out", machine.log())

        inner = self.command
        self.command = lambda *given: [FERMATA, "run", "--grace", "2", "--", *inner(*given)]
        machine = Machine(self, NO_END, self.mirror, environment=slow)
        machine.train(3)
        machine.signal(signal.SIGTERM)
        self.assertEqual(machine.statuses(), {75}, machine.log())

    def test_a_stop_gives_up_on_a_server_that_is_silent(self):
        machine = Machine(self, NO_END, self.mirror.replace("runs/", "runs//") + "//")
        machine.train(3)
        S3.signal_gateway(signal.SIGSTOP)
        self.addCleanup(S3.signal_gateway, signal.SIGCONT)
        machine.signal(signal.SIGTERM)
        self.assertEqual(machine.statuses(), {75}, machine.log())
        self.assertIn("the server hasn't answered", machine.log())

    def expect_job_to_come_back(self, words):
        """Runs a job file's command with our bucket and our input, and stops it by a notice."""
        options = [*self.command(NO_END, None), "--dump-config"]
        config = self.folder / "input/train.yml"
        config.write_bytes(subprocess.check_output(options, cwd=config.parent))
        words = [word.replace("/input/train.yml", "train.yml") for word in words]
        self.command = lambda *_: [one.replace("s3://YOUR-BUCKET", self.mirror) for one in words]
        path = f"{FERMATA.parent}:{os.environ['PATH']}"
        first = self.stop_by_notice(Aws(), PATH=path).updates()
        self.assertEqual(self.stop_by_notice(Aws(), PATH=path).updates()[0], first[-1] + 1)

    def test_the_kubernetes_job_comes_back_on_a_new_node(self):
        job = yaml.safe_load((ROOT / "configs/kubernetes-spot.yaml").read_text())["spec"]
        container = job["template"]["spec"]["containers"][0]
        self.expect_job_to_come_back(container["command"] + container["args"])
        rules = [rule for rule in job["podFailurePolicy"]["rules"] if "onExitCodes" in rule]
        actions = {code: rule["action"] for rule in rules for code in rule["onExitCodes"]["values"]}
        self.assertEqual(actions, {2: "FailJob", 75: "Ignore", 143: "Ignore"})

    def test_the_systemd_service_comes_back_on_a_new_machine(self):
        unit = (ROOT / "configs/fermata-spot.service").read_text()
        self.expect_job_to_come_back(re.search("^ExecStart=(.*)", unit, re.MULTILINE)[1].split())


class PyTorch(SpotJob, unittest.TestCase):
    def command(self, end, mirror):
        job = ROOT / "tests/python/jobs/spot_job.py"
        return [sys.executable, job, ".", str(end), *([mirror] if mirror else [])]

    def result(self, disk):
        weights = torch.load(disk / "result.pt")
        return {name: hash(tensor.numpy().tobytes()) for name, tensor in weights.items()}

    def test_a_notice_ends_in_a_mirrored_stop(self):
        self.stop_by_notice(Aws(), CLOUD="aws")


@unittest.skipUnless("FERMATA_THOROUGH" in os.environ, "each start imports PyTorch twice")
class PyTorchOnTwoRanks(PyTorch):
    def environments(self):
        group = {"MASTER_ADDR": "127.0.0.1", "WORLD_SIZE": "2", "GLOO_SOCKET_IFNAME": "lo"}
        group["MASTER_PORT"] = str(20000 + time.monotonic_ns() // 10**6 % 5000)
        return [group | {"RANK": rank, "LOCAL_RANK": rank} for rank in "01"]


if __name__ == "__main__":
    unittest.main(verbosity=2)
