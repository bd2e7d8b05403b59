"""Tests the job files in configs/. scripts/check-job-files runs it, and passes the program."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import yaml
from listings import ROOT, listing_with
from namespace import neighbours, require_isolation, wait_until
from slurm_cluster import Cluster

FERMATA = Path(sys.argv.pop(1)).resolve()
DATA = ["-t", "train.en", "train.de", "-v", "vocab.txt", "vocab.txt"]
TRAIN = [FERMATA, "-c", ROOT / "configs/demo.yml", *DATA, "--cpu-threads", "1", "--disp-freq", "1"]


class InAFolder(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(suffix=" a'b")))
        subprocess.run([ROOT / "scripts/make_numbers.py", self.folder], check=True)

    def log(self):
        file = self.folder / "job.out"
        return file.read_text() if file.exists() else ""

    def wait_for(self, text, times=1):
        wait_until(lambda: self.log().count(text) >= times, self.log)

    def saved_updates(self):
        return [int(update) for update in re.findall(r"with update (\d+) saved", self.log())]


class Slurm(InAFolder):
    @classmethod
    def setUpClass(cls):
        cls.cluster = Cluster(Path(cls.enterClassContext(tempfile.TemporaryDirectory())))
        cls.addClassCleanup(cls.cluster.stop)
        cls.cluster.start()

    def setUp(self):
        super().setUp()
        self.addCleanup(self.cluster.cancel_all)

    def sbatch(self, *arguments):
        return self.cluster.run("sbatch", "--parsable", "--ntasks=2", *arguments, cwd=self.folder)

    def submit(self, *options):
        """Submits a job that reads its end from end.yml. At first that sets no end."""
        (self.folder / "end.yml").write_text("after: 0\n")
        script = ROOT / "configs/slurm.sbatch"
        # srun may drop the last lines of a job that is being ended.
        command = [*TRAIN, "-c", "end.yml", "--log", "job.out", "--quiet"]
        job = self.sbatch("--output=job.out", *options, script, *command)
        self.wait_for("Up. 5 ")
        self.assertIn("Training on 2 ranks", self.log())
        return job

    def preempt(self, until="true"):
        return self.sbatch("--partition=urgent", "--output=urgent.out", "--wrap", until)

    def expect_state(self, job, state, restarts):
        def now():
            return self.cluster.field(job, "State")

        wait_until(lambda: now() not in {"PENDING", "RUNNING", "COMPLETING"}, self.log)
        found = (now(), int(self.cluster.field(job, "RestartCnt")))
        self.assertEqual(found, (state, restarts), self.log())

    def expect_end(self, job, state, restarts):
        self.expect_state(job, state, restarts)
        self.assertNotIn("fermata", neighbours().values())

    def expect_exact_end_after_preemption(self, partition):
        job = self.submit(f"--partition={partition}")
        urgent = self.preempt(until="until [ -e go ]; do sleep 0.1; done")
        self.wait_for("Stopped by SIGTERM with update")
        (self.folder / "end.yml").write_text(f"after: {self.saved_updates()[0] + 20}\n")
        # The requeued job can't start again while the urgent job holds the node.
        wait_until((self.folder / "urgent.out").exists, self.log)
        self.assertNotIn("fermata", neighbours().values())
        (self.folder / "go").touch()
        self.expect_state(urgent, "COMPLETED", restarts=0)
        self.expect_end(job, "COMPLETED", restarts=1)
        updates = [int(update) for update in re.findall(r": Up\. (\d+) ", self.log())]
        self.assertEqual(updates, list(range(1, self.saved_updates()[0] + 21)))

        undisturbed = [*TRAIN, "-c", "end.yml", "-m", "whole.npz"]
        whole = self.sbatch("--output=whole.out", ROOT / "configs/slurm.sbatch", *undisturbed)
        self.expect_end(whole, "COMPLETED", restarts=0)
        for ending in "", ".optimizer.npz", ".progress.yml":
            ours, its = (self.folder / f"{name}.npz{ending}" for name in ("model", "whole"))
            self.assertTrue(ours.read_bytes() == its.read_bytes(), ending)

    def test_a_job_that_is_preempted_with_a_grace_time_ends_with_an_undisturbed_runs_bits(self):
        self.expect_exact_end_after_preemption("graceful")

    def test_a_job_that_is_preempted_without_one_does_too(self):
        self.expect_exact_end_after_preemption("abrupt")

    def test_the_manuals_command_runs(self):
        dump = subprocess.check_output([*TRAIN, "--after", "2u", "--dump-config"], cwd=self.folder)
        (self.folder / "my.yml").write_bytes(dump)
        (self.folder / "configs").symlink_to(ROOT / "configs")
        path = f"PATH={FERMATA.parent}:{os.environ['PATH']}"
        answer = self.cluster.run(
            "env", path, "sh", "-c", listing_with("configs/slurm.sbatch"), cwd=self.folder
        )
        self.expect_end(answer.split()[-1], "COMPLETED", restarts=0)
        self.assertTrue((self.folder / "model.npz").exists())

    def test_two_ranks_in_python_are_preempted_and_requeued_and_then_paused(self):
        for name in "configs", "examples":
            (self.folder / name).symlink_to(ROOT / name)
        command = listing_with("configs/slurm-python.sbatch").strip()
        command = command.replace("sbatch ", "sbatch --parsable --output=job.out ", 1) + " 1000000"
        variables = [
            f"PATH={ROOT}/build-python/bin:{os.environ['PATH']}",
            f"PYTHONPATH={FERMATA.parent}/python",
            "MASTER_ADDR=127.0.0.1",
        ]
        job = self.cluster.run("env", *variables, "sh", "-c", command, cwd=self.folder)
        self.wait_for("Epoch 1:")
        self.preempt()
        self.wait_for("Resuming at update")
        (self.folder / "STOP").touch()
        self.expect_end(job, "FAILED", restarts=1)
        updates = re.findall(r"(?:Stopped by SIGTERM|Resuming) at update (\d+)", self.log())
        self.assertEqual(updates, [updates[0]] * 2)
        self.assertNotIn("python", neighbours().values())

    def test_a_cancelled_job_saves_and_stays_cancelled(self):
        job = self.submit()
        self.cluster.run("scancel", job)
        self.expect_end(job, "CANCELLED", restarts=0)
        status = self.cluster.run(FERMATA, "status", self.folder / "model.npz")
        self.assertRegex(status, "stopped by SIGTERM\nSaved at update [1-9]")

    def test_the_stop_file_ends_a_job_and_keeps_the_next_from_starting(self):
        job = self.submit()
        (self.folder / "STOP").touch()
        self.expect_end(job, "FAILED", restarts=0)
        self.assertEqual(len(self.saved_updates()), 1)
        again = self.sbatch("--output=job.out", ROOT / "configs/slurm.sbatch", *TRAIN)
        self.expect_end(again, "FAILED", restarts=0)
        self.assertTrue(self.log().endswith("Not starting, since 'STOP' exists\n"))

    def test_a_job_is_requeued_if_its_last_checkpoint_is_not_mirrored(self):
        for script in "slurm.sbatch", "slurm-python.sbatch":
            command = ["sh", "-c", '[ "${SLURM_RESTART_COUNT:-0}" = 1 ] || exit 75']
            job = self.sbatch("--output=job.out", ROOT / "configs" / script, *command)
            self.expect_end(job, "COMPLETED", restarts=1)

    @unittest.skipUnless("FERMATA_THOROUGH" in os.environ, "Slurm looks at limits twice a minute")
    def test_a_job_is_requeued_ahead_of_each_time_limit(self):
        job = self.submit("--time=1")
        self.wait_for("Stopped by SIGUSR2 with update", times=2)
        (self.folder / "end.yml").write_text(f"after: {self.saved_updates()[1] + 5}\n")
        self.expect_end(job, "COMPLETED", restarts=2)


class Kubernetes(InAFolder):
    """Runs the container's command as the first process of a namespace, without a cluster."""

    def setUp(self):
        super().setUp()
        self.job = yaml.safe_load((ROOT / "configs/kubernetes.yaml").read_text())["spec"]
        dump = subprocess.check_output([*TRAIN, "--after", "0", "--dump-config"], cwd=self.folder)
        (self.folder / "train.yml").write_bytes(dump)

    def start_pod(self):
        container = self.job["template"]["spec"]["containers"][0]
        unshare = [shutil.which("unshare"), "--pid", "--fork", "--kill-child", "--mount-proc"]
        with (self.folder / "job.out").open("ab") as log:
            pod = subprocess.Popen(
                [*unshare, *container["command"], *container["args"]],
                cwd=self.folder,
                env={"PATH": FERMATA.parent},
                stderr=log,
            )
        self.addCleanup(pod.wait)
        self.addCleanup(pod.kill)
        return pod

    def action_after(self, pod):
        status = pod.wait(timeout=120)
        for rule in self.job["podFailurePolicy"]["rules"]:
            if status in rule.get("onExitCodes", {}).get("values", []):
                return rule["action"]
        return f"status {status} counts as a failure"

    def test_a_pod_is_replaced_after_sigterm_but_not_while_the_stop_file_exists(self):
        pod = self.start_pod()
        self.wait_for("Up. 5 ")
        for process in neighbours():
            if f"PPid:\t{pod.pid}\n" in Path(f"/proc/{process}/status").read_text():
                os.kill(process, signal.SIGTERM)
                break
        self.assertEqual(self.action_after(pod), "Ignore")

        pod = self.start_pod()
        self.wait_for(f"Up. {self.saved_updates()[0] + 1} ")
        (self.folder / "STOP").touch()
        self.assertEqual(self.action_after(pod), "FailJob")
        self.assertEqual(self.action_after(self.start_pod()), "FailJob")
        self.assertEqual(len(self.saved_updates()), 2)


if __name__ == "__main__":
    require_isolation()
    unittest.main(verbosity=2)
