"""Every shape of a user's loop resumes exactly."""

import copy
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from children import bits_of, expect_exact, finish, start, stop
from small_task import Data, loss_of, model_and_optimizer, update
from torch.utils.data import DataLoader

import fermata


def test_numpy_arrays_generators_and_values_resume(tmp_path):
    def job(folder, tick):
        weights, draw, best = np.zeros(5), np.random.default_rng(3), {"loss": float("inf")}
        run = fermata.Run(folder, save_every=4, weights=weights, draw=draw, best=best)
        for step in run.steps(40):
            weights += draw.normal(size=5) + np.random.randn() + random.gauss(0, 1) * step
            tick()
            best["loss"] = min(best["loss"], weights.sum())
        return bits_of([weights, best, run.updates])

    expect_exact(job, tmp_path)


def test_the_core_imports_no_framework(tmp_path):
    script = """if True:
        import sys, fermata
        total = {"sum": 0}
        for step in fermata.Run(sys.argv[1], total=total).steps(5):
            total["sum"] += step
        print(total, {"torch", "numpy"} & set(sys.modules))"""
    for _ in range(2):
        output = subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True)
        assert output == "{'sum': 10} set()\n"


@pytest.mark.parametrize("accumulation", [1, 3, 4])
def test_accumulation_resumes_also_across_the_end_of_an_epoch(tmp_path, accumulation):
    def job(folder, tick):
        model, optimizer = model_and_optimizer()
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=40)
        scaler = torch.amp.GradScaler("cpu", growth_interval=2)
        run = fermata.Run(
            folder,
            save_every=2,
            model=model,
            optimizer=optimizer,
            scheduler=scheduler,
            scaler=scaler,
        )
        for _ in run.epochs(4):
            for i, batch in run.enumerate(DataLoader(Data(), 4, shuffle=True)):
                scaler.scale(loss_of(model, batch)).backward()
                tick()
                if (i + 1) % accumulation == 0:
                    scaler.step(optimizer)
                    scaler.update()
                    scheduler.step()
                    optimizer.zero_grad()
        return bits_of([model, optimizer.state_dict(), scaler.state_dict(), run.updates])

    expect_exact(job, tmp_path, stops=10)


def test_code_around_the_inner_loops_counts_once_though_it_runs_again(tmp_path):
    def job(folder, tick):
        model, optimizer = model_and_optimizer()
        average, sums = copy.deepcopy(model), {"history": []}
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        run = fermata.Run(
            folder,
            model=model,
            average=average,
            optimizer=optimizer,
            scheduler=scheduler,
            sums=sums,
        )
        for _ in run.epochs(3):
            sums["loss"] = random.random()
            model[0].weight.data.mul_(0.9)
            for _, batch in run.enumerate(DataLoader(Data(), 8, shuffle=True)):
                sums["loss"] += update(model, optimizer, batch, tick)
            scheduler.step()
            with torch.no_grad():
                average[0].weight.lerp_(model[0].weight, 0.5)
            for _ in run.steps(3):
                sums["loss"] += update(model, optimizer, next(iter(DataLoader(Data(), 4))), tick)
            sums["history"].append(sums["loss"])
        return bits_of([model, average, sums, run.updates])

    expect_exact(job, tmp_path, stops=12)


def test_an_optimizer_that_steps_more_rarely_keeps_its_gradients(tmp_path):
    def job(folder, tick):
        model, _ = model_and_optimizer()
        often, rarely = (torch.optim.Adam(model[index].parameters()) for index in (0, -1))
        run = fermata.Run(folder, model=model, often=often, rarely=rarely)
        for i, batch in run.enumerate(DataLoader(Data(), 4, shuffle=True), count=25):
            update(model, often, batch, tick)
            if i % 5 == 4:
                rarely.step()
                rarely.zero_grad()
        return bits_of(model)

    expect_exact(job, tmp_path)


@pytest.mark.parametrize("when", ["after each epoch", "every three updates"])
def test_a_validation_is_left_at_a_stop_and_run_again(tmp_path, when):
    def job(folder, tick):
        model, optimizer = model_and_optimizer()
        scores = []
        run = fermata.Run(folder, model=model, optimizer=optimizer, scores=scores)

        def validate():
            scores.append(0)
            for batch in run.interruptible(DataLoader(Data(), 8)):
                tick()
                scores[-1] += loss_of(model, batch).item()

        if when == "every three updates":
            run.every(3, validate)
        for _ in run.epochs(3):
            for _, batch in run.enumerate(DataLoader(Data(), 10, shuffle=True)):
                update(model, optimizer, batch, tick)
            if when == "after each epoch":
                validate()
        return bits_of([model, scores, run.updates])

    expect_exact(job, tmp_path, stops=8)
    assert stop(job, tmp_path / "prompt", 6).ticks == 6


def test_a_validation_before_the_first_update_is_left_too(tmp_path):
    def job(folder, tick):
        draws = []
        run = fermata.Run(folder, draws=draws)
        for _ in run.interruptible(range(0 if run.updates else 5)):
            draws.append(random.random())
            tick()
        for _ in run.steps(2):
            draws.append(random.random())
        return draws

    assert stop(job, tmp_path / "stopped", 2).ticks == 2
    assert finish(job, tmp_path / "stopped").result == finish(job, tmp_path / "whole").result


def test_a_validation_that_has_swapped_the_weights_runs_to_its_end(tmp_path):
    def job(folder, tick):
        weights = torch.ones(100_000)
        run = fermata.Run(folder, weights=weights)
        for _ in run.epochs(2):
            for _ in run.steps(1):
                weights += 1
            kept = weights.clone()
            weights.data.zero_()
            for _ in run.interruptible(range(5)):
                tick()
            weights.data.copy_(kept)
        return weights[0].item()

    assert stop(job, tmp_path, 1).ticks == 5
    assert finish(job, tmp_path).result == 3


def test_the_code_after_a_loop_still_has_its_variables_after_a_stop_in_the_last_batch(tmp_path):
    def job(folder, tick):
        seen = []
        run = fermata.Run(folder, seen=seen)
        for epoch in run.epochs(2):
            for _, batch in run.enumerate(iter([1, 2]) if epoch else [3, 4]):  # noqa: B007
                tick()
            seen.append(batch)
        return seen

    stop(job, tmp_path, 2)
    stop(job, tmp_path, 2)
    assert finish(job, tmp_path).result == [4, 2]


@pytest.mark.parametrize("ending", ["finish", "with"])
def test_a_run_that_was_ended_by_break_stays_finished(tmp_path, ending):
    def train(run, model, optimizer, tick):
        for epoch in run.epochs():
            for i, batch in run.enumerate(DataLoader(Data(), 4, shuffle=True)):
                update(model, optimizer, batch, tick)
                if i == 4:
                    break
            if epoch == 2:
                break

    def job(folder, tick):
        model, optimizer = model_and_optimizer()
        run = fermata.Run(folder, model=model, optimizer=optimizer)
        if ending == "with":
            with run:
                train(run, model, optimizer, tick)
        else:
            train(run, model, optimizer, tick)
            run.finish()
        return bits_of([model, run.updates])

    expect_exact(job, tmp_path)


def test_loops_may_follow_each_other_without_epochs(tmp_path):
    def job(folder, tick):
        model, optimizer = model_and_optimizer()
        run = fermata.Run(folder, model=model, optimizer=optimizer)
        for _ in range(3):
            for _, batch in run.enumerate(DataLoader(Data(), 8, shuffle=True)):
                update(model, optimizer, batch, tick)
        return bits_of(model)

    expect_exact(job, tmp_path)


def test_more_epochs_take_a_finished_run_further(tmp_path):
    def job_of(epochs):
        def job(folder, tick):
            model, optimizer = model_and_optimizer()
            run = fermata.Run(folder, model=model, optimizer=optimizer)
            for _ in run.epochs(epochs):
                for _, batch in run.enumerate(DataLoader(Data(), 8, shuffle=True)):
                    update(model, optimizer, batch, tick)
            return bits_of(model)

        return job

    finish(job_of(1), tmp_path / "longer")
    assert (
        finish(job_of(3), tmp_path / "longer").result
        == finish(job_of(3), tmp_path / "whole").result
    )
    stop(job_of(3), tmp_path / "shorter", 12)
    ending = start(job_of(1), tmp_path / "shorter")
    assert (ending.status, "now has fewer epochs" in ending.log) == (2, True)


def test_code_that_runs_again_draws_what_it_drew_the_first_time(tmp_path):
    def job(folder, tick):
        seen, draw, order = [], np.random.default_rng(2), list(range(6))
        run = fermata.Run(folder, seen=seen, draw=draw, order=order)
        split = torch.randperm(99)[0].item()
        for _ in run.epochs(3):
            random.shuffle(order)
            for batches in torch.randperm(6).split(2), order:
                factor = draw.random()
                for _, batch in run.enumerate(batches):
                    seen.append(
                        [split, factor, bits_of(batch), torch.rand(()).item(), draw.random()]
                    )
                    tick()
        return seen

    assert "batches differ" not in expect_exact(job, tmp_path, stops=10)


def test_a_list_that_was_shuffled_outside_the_state_is_pointed_out(tmp_path):
    def job(folder, tick):
        run, order = fermata.Run(folder), list(range(9))
        for _ in run.epochs(2):
            random.shuffle(order)
            for _ in run.enumerate(order):
                tick()

    stop(job, tmp_path, 12)
    assert "give that list to the run" in finish(job, tmp_path).log


def test_frozen_layers_eval_mode_and_added_groups_resume(tmp_path):
    def job(folder, tick):
        model, _ = model_and_optimizer()
        model[0].requires_grad_(False)
        optimizer = torch.optim.Adam(model[-1].parameters())
        run = fermata.Run(folder, model=model, optimizer=optimizer)
        for epoch in run.epochs(4):
            if epoch == 1:
                optimizer.add_param_group(
                    {"params": model[0].requires_grad_().parameters(), "lr": 0.1}
                )
                model[1].eval()
            for _, batch in run.enumerate(DataLoader(Data(), 10)):
                update(model, optimizer, batch, tick)
        return bits_of([model, optimizer.state_dict()])

    expect_exact(job, tmp_path, stops=10)


class Wrapper(torch.optim.Optimizer):
    """Like SAM, it has a state of its own, and steps only through the optimizer inside it."""

    def __init__(self, parameters):
        super().__init__(parameters, {})
        self.inner = torch.optim.Adam(self.param_groups)

    def second_step(self):
        self.inner.step()
        first = self.param_groups[0]["params"][0]
        self.state[first]["slow"] = self.state[first].get("slow", 0) / 2 + first.detach() / 2
        first.data.copy_(self.state[first]["slow"])


def test_a_wrapper_of_an_optimizer_stops_promptly_and_keeps_both_states(tmp_path):
    def job(folder, tick):
        model, _ = model_and_optimizer()
        optimizer = Wrapper(model.parameters())
        run = fermata.Run(folder, model=model, optimizer=optimizer)
        for _, batch in run.enumerate(DataLoader(Data(), 4)):
            optimizer.zero_grad()
            loss_of(model, batch).backward()
            tick()
            optimizer.second_step()
        return bits_of(model)

    expect_exact(job, tmp_path)
    assert stop(job, tmp_path / "prompt", 3).ticks == 3


def test_gradients_that_reach_an_optimizer_after_its_step_are_kept(tmp_path):
    def job(folder, tick):
        model, _ = model_and_optimizer()
        first, second = (torch.optim.Adam(model[index].parameters()) for index in (0, -1))
        run = fermata.Run(folder, model=model, first=first, second=second)
        for _, batch in run.enumerate(DataLoader(Data(), 4)):
            for optimizer in first, second:
                loss_of(model, batch).backward()
                optimizer.step()
                optimizer.zero_grad()
            tick()
        return bits_of(model)

    expect_exact(job, tmp_path)


def test_a_loop_that_a_variable_keeps_open_is_over_and_one_inside_another_is_refused(tmp_path):
    def job(folder, tick):
        losses = []
        run = fermata.Run(folder, history={"losses": losses})
        for _ in run.epochs(3):
            kept = run.enumerate(range(9))
            for i, _ in kept:
                losses.append(random.random())
                tick()
                if i == 2:
                    break
            for step in run.steps(2):
                losses.append(step)
        return losses

    def nested(folder, tick):
        run = fermata.Run(folder)
        for _ in run.epochs(1):
            for _ in run.steps(2):
                list(run.steps(2))

    expect_exact(job, tmp_path)
    ending = start(nested, tmp_path / "nested")
    assert (ending.status, "only run.epochs can have" in ending.log) == (2, True)


def test_an_exception_saves_nothing_of_its_update(tmp_path):
    def job(folder, tick, fails=True):
        seen = []
        run = fermata.Run(folder, save_every=2, seen=seen)
        try:
            for step in run.steps(5):
                seen.append(step)
                if step == 2 and fails:
                    raise KeyError
        finally:
            run.finish()
        return seen

    assert start(job, tmp_path).status == 1
    assert finish(lambda *given: job(*given, fails=False), tmp_path).result == [0, 1, 2, 3, 4]
