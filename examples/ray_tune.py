"""Searches for a learning rate with Ray Tune and ASHA. Each trial is a run of fermata.

A trial that ASHA stops early saves, so the same training command can take it further later.
"""

import argparse
import re
import subprocess
from pathlib import Path
from typing import Any

import ray
from ray import tune
from ray.tune.schedulers import ASHAScheduler

SCORE_LINE = re.compile(r"\[valid\] .* Up\. (\d+) : ce-mean-words : (\S+)")
RATES = [3e-3, 1e-3, 1e-4, 1e-5]
GRACE_SECONDS = 60


# It must be a class. Ray kills a function's subprocess within milliseconds, in mid-save.
class Trial(tune.Trainable):  # type: ignore[misc]
    """Each step is a validation."""

    def setup(self, config: dict[str, Any]) -> None:
        self.folder = Path(config["runs"]) / f"rate-{config['rate']}"
        self.folder.mkdir(parents=True, exist_ok=True)
        model, log = str(self.folder / "model.npz"), str(self.folder / "train.log")
        self.last: dict[str, float] = {"update": 0, "cost": float("inf")}
        # No shell stands in between: it would keep the signal from the trainer.
        self.process = subprocess.Popen(
            [
                *config["command"],
                *["--model", model, "--log", log, "--cpu-threads", "1"],
                *["--learn-rate", str(config["rate"]), "--valid-metrics", "ce-mean-words"],
            ],
            cwd=config["cwd"],
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )

    def step(self) -> dict[str, float]:
        assert self.process.stderr is not None
        line = ""
        for line in self.process.stderr:
            if found := SCORE_LINE.search(line):
                self.last = {"update": int(found[1]), "cost": float(found[2])}
                return dict(self.last)
        if self.process.wait() != 0:
            raise RuntimeError(f"fermata exited with {self.process.returncode}: {line}")
        return {**self.last, "done": True}

    def save_checkpoint(self, checkpoint_dir: str) -> dict[str, str]:
        """Fermata keeps its own, and `setup` resumes from it."""
        return {"folder": str(self.folder)}

    def load_checkpoint(self, checkpoint: dict[str, str]) -> None:
        pass

    def cleanup(self) -> None:
        """Ray waits for this when it stops a trial, but only 5 s when the experiment ends."""
        self.process.terminate()
        try:
            self.process.communicate(timeout=GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.communicate()


def search(command: list[str], runs: Path) -> tune.ResultGrid:
    """`command` trains and validates. Its model, log and rate are chosen here."""
    fixed = {"command": command, "runs": str(runs.resolve()), "cwd": str(Path.cwd())}
    tuner = tune.Tuner(
        tune.with_resources(Trial, tune.PlacementGroupFactory([{"CPU": 1}])),
        param_space={**fixed, "rate": tune.grid_search(RATES)},
        tune_config=tune.TuneConfig(
            metric="cost",
            mode="min",
            scheduler=ASHAScheduler(max_t=10**6, grace_period=1, reduction_factor=2),
        ),
        run_config=tune.RunConfig(storage_path=str(runs.resolve() / "tune"), verbose=0),
    )
    return tuner.fit()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="a folder for the trials' models")
    parser.add_argument("command", nargs="+", help="after --, fermata and its options")
    arguments = parser.parse_args()
    ray.init(include_dashboard=False)
    results = search(arguments.command, arguments.runs)
    ray.shutdown()
    print("| Rate | Last validated at update | Cost |\n|---|---|---|")
    for result in results:
        update, cost = (result.metrics.get(name) for name in ("update", "cost"))
        print(f"| {result.config['rate']} | {update} | {cost} |")
    raise SystemExit(1 if results.errors else 0)


if __name__ == "__main__":
    main()
