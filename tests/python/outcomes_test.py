"""Signals, limits and failures end a process as they end one in C++."""

import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from children import finish, start, stop, wait_until

import fermata


def counting(body=lambda run, step: None, steps=10, **options):
    def job(folder, tick):
        weights = np.zeros(100_000)
        run = fermata.Run(folder, weights=weights, **options)
        for step in run.steps(steps):
            weights += 1
            tick()
            body(run, step)
        return weights.sum() / len(weights)

    return job


def status_of(folder):
    return subprocess.run(
        [sys.executable, "-m", "fermata", "status", folder], capture_output=True, text=True
    ).stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2])
def test_a_signal_saves_after_the_update_and_gives_its_status(tmp_path, number):
    ending = start(counting(), tmp_path, {3: number})
    assert (ending.status, ending.ticks) == (128 + number, 3)
    assert f"stopped by {signal.Signals(number).name}" in status_of(tmp_path)
    ending = finish(counting(), tmp_path)
    assert (ending.result, ending.ticks) == (10, 7)


@pytest.mark.parametrize(
    ("options", "signals", "first"),
    [({"save_every": 4}, {}, 4), ({"save_interval": "1ms"}, {}, 1), ({}, {3: signal.SIGUSR1}, 3)],
)
def test_saves_come_by_updates_by_the_clock_and_by_sigusr1(tmp_path, options, signals, first):
    def stop_after_a_save(run, step):
        time.sleep(0.002)
        if (tmp_path / "00000001").exists():
            run.request_stop()

    ending = start(counting(stop_after_a_save, None, **options), tmp_path, signals)
    assert ending.log.startswith(f"[fermata] Saved update {first} ")
    assert "Stopped by request" in ending.log


def test_old_checkpoints_are_kept_as_the_options_say(tmp_path):
    for _ in range(9):
        stop(counting(keep_every=2, keep_last=3), tmp_path, 1)
    finish(counting(keep_every=2, keep_last=3), tmp_path)
    assert [int(one.name) for one in sorted(tmp_path.glob("0*"))] == [2, 4, 6, 8, 9, 10]


@pytest.mark.parametrize("replace", ["for good", "and restore", "by the default"])
def test_a_later_handler_is_called_but_does_not_take_the_stop_away(tmp_path, replace):
    def body(run, step):
        if step == 0:
            before = signal.signal(signal.SIGTERM, lambda *_: print("their handler"))
            if replace != "for good":
                signal.signal(
                    signal.SIGTERM, before if replace == "and restore" else signal.SIG_DFL
                )

    ending = stop(counting(body), tmp_path, 3)
    assert (ending.ticks, "their handler" in ending.log) == (3, replace == "for good")


def test_a_finished_run_gives_back_the_handlers_and_a_child_never_has_them(tmp_path):
    def body(run, step):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply(signal.getsignal, [signal.SIGTERM]) == signal.SIG_DFL

    def job(folder, tick):
        counting(body, steps=1)(folder, tick)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert len(os.listdir("/proc/self/task")) == threading.active_count()
        tick()

    ending = start(job, tmp_path, {2: signal.SIGTERM})
    assert ending.status == -signal.SIGTERM, ending.log


def test_finally_and_atexit_code_runs_though_the_signal_is_repeated(tmp_path):
    script = """if True:
        import atexit, os, sys, fermata
        def report(word):
            os.kill(os.getpid(), 15)
            print(word)
        atexit.register(report, "atexit")
        try:
            for _ in fermata.Run(sys.argv[1]).steps():
                report("step")
        finally:
            report("finally")"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout.split()) == (143, ["step", "finally", "atexit"])


def test_a_print_does_not_cost_the_save_when_the_signal_has_ended_its_reader(tmp_path):
    script = """if True:
        import os, sys, fermata
        for _ in fermata.Run(sys.argv[1]).steps():
            os.kill(os.getpid(), 15)
            print("a line", flush=True)"""
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        assert (
            subprocess.call([sys.executable, "-c", script, tmp_path], stdout=pipe, stderr=pipe)
            == 143
        )
    assert "stopped by SIGTERM" in status_of(tmp_path)


def test_runs_on_two_threads_both_stop(tmp_path):
    def job(folder, tick):
        both, statuses = threading.Barrier(2, tick), []

        def train(name):
            with pytest.raises(fermata.Stopped) as stopped:
                counting(lambda *_: both.wait() and None, steps=1)(folder / name, lambda: None)
            statuses.append(stopped.value.code)

        thread = threading.Thread(target=train, args=["other"])
        main = fermata.Run(folder / "main")
        thread.start()
        try:
            for _ in main.steps():
                both.wait()
                wait_until(lambda: main.stop_requested)
        finally:
            thread.join()
            print(statuses)

    assert "[143]" in stop(job, tmp_path, 1).log


@pytest.mark.parametrize("limit", ["time_limit", "Slurm", "stop_file", "request"])
def test_a_limit_stops_the_run(tmp_path, limit, monkeypatch):
    options = {"time_limit": {"time_limit": 1.5}, "stop_file": {"stop_file": tmp_path / "STOP"}}
    if limit == "Slurm":
        monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time()) + 3))

    def body(run, step):
        (tmp_path / "STOP").touch()
        time.sleep(0.01)
        if limit == "request":
            run.request_stop()

    ending = start(counting(body, None, **options.get(limit, {})), tmp_path / "run")
    reason = {"stop_file": "the stop file", "request": "request"}.get(limit, "the time limit")
    assert (ending.status, f"Stopped by {reason}" in ending.log) == (143, True), ending.log


def test_the_grace_ends_a_process_that_is_stuck_and_holds_the_gil(tmp_path):
    ending = start(
        counting(lambda *_: sum(range(10**15)), grace=0.2), tmp_path, {1: signal.SIGTERM}
    )
    assert ending.status == 74


def flip(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


@pytest.mark.parametrize("name", ["weights.safetensors", "state.json", "generators.json"])
@pytest.mark.parametrize("damage", [flip, lambda file: os.truncate(file, 100), os.unlink])
def test_damage_falls_back_to_the_checkpoint_before_and_never_to_a_fresh_start(
    tmp_path, damage, name
):
    stop(counting(), tmp_path, 3)
    stop(counting(), tmp_path, 3)
    damage(tmp_path / "00000002" / name)
    ending = finish(counting(), tmp_path)
    assert (ending.result, ending.ticks, "00000002' is damaged" in ending.log) == (10, 7, True)
    for file in tmp_path.glob("0*/weights.safetensors"):
        flip(file)
    ending = start(counting(), tmp_path)
    assert (ending.status, ending.ticks, "every checkpoint in" in ending.log) == (2, 0, True)


def test_a_full_disk_gives_74_and_keeps_the_last_checkpoint(tmp_path):
    script = """if True:
        import sys, numpy, fermata
        weights = numpy.zeros(100_000)
        run = fermata.Run(sys.argv[1], weights=weights)
        print(run.updates, weights[0])
        for _ in run.steps():
            weights += 1
            run.request_stop()"""
    shell = 'mount -t tmpfs -o size=1M none "$0" && for _ in 1 2 3; do "$@" "$0"; echo $?; done'
    command = ["unshare", "--mount", "sh", "-c", shell, tmp_path, sys.executable, "-c", script]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.stdout.split("\n") == [
        "0 0.0",
        "143",
        "1 1.0",
        "74",
        "1 1.0",
        "74",
        "",
    ], ended.stderr
    assert "No space left on device" in ended.stderr


def test_a_background_save_that_fails_ends_the_run_with_74(tmp_path):
    def body(run, step):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        time.sleep(0.01)

    ending = start(counting(body, None, save_every=2), tmp_path)
    assert (ending.status, "File too large" in ending.log) == (74, True)


def test_a_second_process_waits_for_the_lock_and_then_gives_up(tmp_path):
    with fermata.Run(tmp_path, weights=np.zeros(100_000)):
        ending = start(counting(lock_wait=0.1), tmp_path)
    assert (ending.status, ending.ticks, f"process {os.getpid()}" in ending.log) == (1, 0, True)


def test_a_process_can_resume_its_own_run_after_an_exception(tmp_path):
    def job(folder, tick):
        with pytest.raises(ZeroDivisionError):
            counting(lambda run, step: 1 / (5 - step), save_every=2)(folder, tick)
        with pytest.raises(fermata.Stopped):
            counting()(folder, tick)
        return counting()(folder, tick)

    ending = start(job, tmp_path, {8: signal.SIGINT})
    assert (ending.status, ending.result) == (0, 10), ending.log
