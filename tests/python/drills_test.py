"""The usual jobs pass `fermata drill`, and the examples run."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
JOBS, EXAMPLES = ROOT / "tests/python/jobs", ROOT / "examples"
THOROUGH = "FERMATA_THOROUGH" in os.environ
thorough = pytest.mark.skipif(not THOROUGH, reason="it runs with FERMATA_THOROUGH")


def torchrun(ranks, port):
    address = ["--master-addr", "127.0.0.1", "--master-port", port]
    return ["fermata", "run", "--", "torchrun", "--nproc-per-node", ranks, *address]


def output_of(folder, *command):
    ended = subprocess.run(map(str, command), cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def drill(folder, *command):
    report = output_of(
        folder, "fermata", "drill", *[] if THOROUGH else ["--signals", 3], "--", *command
    )
    print(report)
    assert re.search(r"model.safetensors is identical, in \d+ tensors", report)


@pytest.mark.parametrize("job", ["plain", "lightning", "transformers"])
def test_a_job_passes_the_drill(tmp_path, job):
    drill(tmp_path, sys.executable, JOBS / f"{job}_job.py", "{dir}")


@thorough
@pytest.mark.parametrize(("kind", "port"), [("ddp", 29601), ("fsdp", 29602)])
def test_three_ranks_pass_the_drill(tmp_path, kind, port):
    drill(tmp_path, *torchrun(3, port), JOBS / "ranks_job.py", "{dir}", kind)


def test_ranks_that_exit_right_after_a_collective_keep_their_status(tmp_path):
    assert output_of(tmp_path, sys.executable, JOBS / "quick_exit_job.py", tmp_path) == "0\n"


@thorough
def test_the_fine_tuning_of_distilgpt2_passes_the_drill(tmp_path):
    drill(
        tmp_path,
        sys.executable,
        EXAMPLES / "transformers_trainer.py",
        "{dir}",
        ROOT / "docs/design.md",
    )


@thorough
@pytest.mark.parametrize(("kind", "port"), [("ddp", 29603), ("fsdp", 29604)])
def test_the_example_goes_on_from_three_ranks_on_two(tmp_path, kind, port):
    job = [EXAMPLES / "several_ranks.py", "run", kind]
    assert "Epoch 1:" in output_of(tmp_path, *torchrun(3, port), *job, 2)
    output = output_of(tmp_path, *torchrun(2, port), *job, 30)
    assert list(map(int, re.findall(r"Epoch (\d+)", output))) == list(range(2, 30))
    assert float(output.split()[-1]) > 0.9


@thorough
def test_lightnings_example_learns_and_then_finds_itself_finished(tmp_path):
    command = sys.executable, EXAMPLES / "lightning_trainer.py", "run"
    first, second = (output_of(tmp_path, *command).splitlines()[-1] for _ in range(2))
    assert first == second
    assert float(re.match(r"Best loss: (.*),", first)[1]) < 0.2


@thorough
def test_the_ranks_that_lightning_starts_itself_stop_with_it(tmp_path):
    script = (EXAMPLES / "lightning_trainer.py").read_text()
    (tmp_path / "two.py").write_text(
        script.replace(
            "max_epochs=30,", "max_epochs=3, devices=2, accelerator='cpu', logger=False,"
        )
    )
    report = output_of(
        tmp_path,
        "env",
        f"PYTHONPATH={EXAMPLES}:{os.environ['PYTHONPATH']}",
        "fermata",
        "drill",
        "--signals",
        6,
        "--",
        sys.executable,
        "two.py",
        "{dir}",
    )
    assert "after SIGTERM: exited with 143" in report
