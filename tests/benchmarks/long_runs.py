"""Measures whole runs: with background saves, in short time slots, and under a drill."""

import contextlib
import itertools
import json
import shlex
import statistics
import subprocess
import time

from phases import BLEU, LARGE, Log, Trainer, started
from runs import peak_megabytes
from setting import Setting

SAVES = 10
SAVE_PERIOD = 30
STATE = ["model.npz", "model.npz.optimizer.npz", "model.npz.progress.yml"]


def report_saves(setting: Setting) -> None:
    """Every batch is the same, so updates without a save show how much time a save costs."""
    trainer = Trainer(setting.program, setting.text, "base")
    trainer.empty_folder()
    for side in ("en", "de"):
        lines = (trainer.work / f"train.{side}").read_bytes().splitlines(True)
        (trainer.work / f"same.{side}").write_bytes(b"".join(lines[:64]) * 1000)
    command = trainer.command(f"-t same.en same.de --shuffle none --save-freq {SAVE_PERIOD}s")
    with contextlib.closing(Log()) as log, started(command, trainer.work, stderr=log.sink) as run:

        def peak_after(text: str, times: int) -> float:
            while len(log.times_of(text)) < times:
                if run.poll() is not None:
                    raise RuntimeError(f"the run ended:\n{log}")
                time.sleep(0.2)
            return peak_megabytes(run.pid)

        before = peak_after(" : Up. ", 2)
        peak_after("Saved update", SAVES)
        after = peak_after(" : Up. ", len(log.times_of(" : Up. ")) + 3)
        ends, saves = log.times_of(" : Up. ")[1:], log.times_of("Saved update")
    updates = [end - start for start, end in itertools.pairwise(ends)]
    # A save begins in the update before the one in which it ends, or that one. Pruning follows it.
    during = {sum(end < save for end in ends) - 1 for save in saves}
    touched = {place + offset for place in during for offset in (-1, 0, 1)}
    plain = statistics.mean(took for place, took in enumerate(updates) if place not in touched)
    lost = (sum(updates) - plain * len(updates)) / len(saves)
    print(
        f"\nSaving {trainer.model} every {SAVE_PERIOD} s, {len(saves)} times: an update takes "
        f"{plain:.2f} s, and a save costs {lost:.2f} s, or {lost / SAVE_PERIOD:.1%}.\n"
        f"The peak memory rises by {after - before:.1f} MB, from {before:,.0f} MB."
    )


def report_slots(setting: Setting) -> None:
    trainer = Trainer(setting.program, setting.text, "tiny")
    command = trainer.command(LARGE + BLEU + "--valid-freq 5 --after 10u --max-length-factor 1")
    folder = trainer.empty_folder()
    with contextlib.closing(Log()) as log:
        subprocess.run(command, cwd=trainer.work, stderr=log.sink, check=True)
        log.end()
    preparing = log.times_of("Using seed")[0] - log.times_of("Preparing")[0]
    validating = log.times_of("[valid]")[0] - log.times_of("Up. 5 ")[0]
    expected = [(folder / name).read_bytes() for name in STATE]
    print(f"\nUndisturbed, preparing takes {preparing:.1f} s, and validating {validating:.1f} s.")
    print("\n| A slot of 2 s ends by | Slots | Killed | Same bits |\n|---|---|---|---|")
    for name, limit, options in [
        ("SIGTERM at 1.5 s, SIGKILL at 2 s", "--kill-after 0.5 1.5", ""),
        ("`--time-limit 2`, SIGKILL at 2 s", "--signal KILL 2", "--time-limit 2"),
        ("SIGKILL alone, with `--save-freq 0.5s`", "--signal KILL 2", "--save-freq 0.5s"),
    ]:
        trainer.empty_folder()
        slot = [
            "timeout",
            "--foreground",
            "--preserve-status",
            *limit.split(),
            *command,
            "--quiet",
            *options.split(),
        ]
        statuses: list[int] = []
        while 0 not in statuses:
            statuses.append(subprocess.run(slot, cwd=trainer.work, check=False).returncode)
            if statuses[-1] not in (0, 137, 143) or len(statuses) > 200:
                raise RuntimeError(f"the run doesn't finish; its statuses are {statuses}")
        same = expected == [(folder / name).read_bytes() for name in STATE]
        print(
            f"| {name} | {len(statuses)} | {statuses.count(137)} | {'yes' if same else 'NO'} |",
            flush=True,
        )


def report_drill(setting: Setting) -> None:
    """Drills the examples, and a small run that spends a similar time in each of its phases."""
    trainer = Trainer(setting.program, setting.text, "tiny")
    for side in ("en", "de"):
        for name, count in [("train", 6000), ("val", 100)]:
            lines = (trainer.work / f"{name}.{side}").read_bytes().splitlines(True)
            (trainer.work / f"short-{name}.{side}").write_bytes(b"".join(lines[:count]))
    options = (
        "-t short-train.en short-train.de -v {dir}/v.spm {dir}/v.spm --dim-vocabs 1000 "
        "--dim-emb 64 --transformer-dim-ffn 128 --exponential-smoothing --maxi-batch 10 "
        "--after 60u --save-freq 20u,0.2s --overwrite false --keep-best --valid-freq 15 "
        "--valid-sets short-val.en short-val.de --valid-metrics ce-mean-words chrf translation "
        "--beam-size 2 --max-length-factor 1 --valid-script-path "
    ) + shlex.quote("sleep 0.1; cksum <")
    examples = trainer.program.parent / "examples"
    jobs = [
        ("The trainer", 700, trainer.command(options, "{dir}")),
        ("`ten_lines`", 100, [str(examples / "ten_lines"), "{dir}", "1000000"]),
        ("`fit_curve`", 100, [str(examples / "fit_curve"), "{dir}", "30000"]),
        ("`own_loop`", 100, [str(examples / "own_loop"), "{dir}", "100000"]),
    ]
    print("| Job | Signals | SIGKILL | In a save | Worst stop | Outputs compared | Verdict |")
    print("|---|---|---|---|---|---|---|")
    for name, signals, command in jobs:
        drill = [str(trainer.program), "drill", "--json", "--signals", str(signals), "--"]
        result = subprocess.run([*drill, *command], cwd=trainer.work, stdout=subprocess.PIPE)
        report = json.loads(result.stdout)
        if not report["passed"]:
            raise RuntimeError(f"{name} has failed the drill: {report}")
        print(
            f"| {name} | {report['sigterms'] + report['sigkills']} | {report['sigkills']} "
            f"| {report['in_saves']} | {report['seconds_to_stop']['worst']:.3f} s "
            f"| {len(report['identical'])}, and {len(report['left_out'])} left out | passed |",
            flush=True,
        )
