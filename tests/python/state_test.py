"""What a run can hold, how it is stored, and what a resume refuses."""

import collections
import dataclasses
import enum
import json
import pickle
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from children import bits_of, finish, start
from small_task import Data, model_and_optimizer, update

import fermata

SAMPLE = Path(__file__).parents[1] / "samples/python-v1"
Pair = collections.namedtuple("Pair", "low high")
Phase = enum.IntEnum("Phase", "WARM COLD")


@dataclasses.dataclass(frozen=True, slots=True)
class Score:
    value: float
    phase: Phase


def save(folder, **state):
    fermata.Run(folder, **state).finish()
    return max(folder.glob("0*"))


def later(folder, value):
    """Saves a value that wasn't there at the start, and returns it as a new run gets it."""
    values = {}
    for _ in fermata.Run(folder, values=values).steps(1):
        values["value"] = value
    restored = {}
    with pytest.MonkeyPatch.context() as patch:
        for name in "load", "loads", "Unpickler":
            patch.delattr(pickle, name)
        assert list(fermata.Run(folder, values=restored).steps(1)) == []
    return restored["value"]


def random_value(draw, depth=0):
    leaves = [
        None, True, -(2**70), 0.1 + 0.2, -0.0, float("inf"), float("nan"), 1j, b"\0\xff", "$tuple",
        'é\n"\udcff', Path("a b"), range(2, 9, 3), np.float32(0.1), np.float64(2), np.bool_(True),
        np.str_(""), torch.Size([2]), torch.bfloat16, torch.device("cpu"), Phase.COLD,
        Pair(1, (2,)), Score(0.5, Phase.WARM), frozenset({1}), collections.Counter("aab"),
    ]  # fmt: skip
    if depth == 3 or draw.random() < 0.3:
        return draw.choice(leaves)
    items = [random_value(draw, depth + 1) for _ in range(draw.randrange(5))]
    pairs = list(zip(draw.sample(["a", "$b", "a.b", 0, "0", (1, 2), None], 5), items, strict=False))
    return draw.choice(
        [
            items,
            tuple(items),
            collections.deque(items, 9),
            dict(pairs),
            collections.OrderedDict(pairs),
            collections.defaultdict(list, pairs),
        ]
    )


def test_any_plain_value_comes_back_with_its_type(tmp_path):
    draw = random.Random(1)
    values = [random_value(draw) for _ in range(300)]
    assert repr(later(tmp_path, values)) == repr(values)


def test_tensors_of_every_type_and_order_come_back_and_other_tools_open_them(tmp_path):
    kinds = {kind for kind in vars(torch).values() if isinstance(kind, torch.dtype)}
    names = sorted(str(kind)[6:] for kind in kinds if not str(kind).startswith("torch.q"))
    noise = torch.randint(0, 2, (3, 32), dtype=torch.uint8)
    tensors = {name: noise.clone().view(getattr(torch, name)) for name in names}
    base = torch.randn(2, 3, 4, 5)
    tensors |= {
        "base": base,
        "tied": base.detach(),
        "last": base.contiguous(memory_format=torch.channels_last),
        "transposed": base[0, 0].T,
        "stepped": base[:, :, ::2],
        "expanded": torch.randn(3).expand(2, 3),
        "conjugate": torch.randn(3, dtype=torch.complex64).conj(),
        "scalar": torch.tensor(7),
        "empty": torch.empty(0, 3),
    }
    restored = later(tmp_path, tensors)
    assert bits_of(restored) == bits_of(tensors)
    assert restored["tied"] is restored["base"]
    for name in "last", "transposed":
        assert restored[name].stride() == tensors[name].stride()

    opened = safetensors.torch.load_file(max(tmp_path.glob("0*")) / "values.safetensors")
    for name in (
        "bfloat16",
        "float8_e4m3fn",
        "bool",
        "uint16",
        "last",
        "stepped",
        "conjugate",
        "scalar",
        "empty",
    ):
        assert bits_of(opened[f"value.{name}"]) == bits_of(tensors[name])
    assert opened["value.complex128"].shape == (3, 2, 16)


def test_sparse_tensors_and_numpys_arrays_come_back(tmp_path):
    dense = torch.eye(3)
    records = np.array([(1, "ab")], dtype=[("n", ">i2"), ("text", "U2")])
    arrays = [
        records,
        np.arange(6.0).reshape(2, 3).T,
        np.arange(5)[::-2],
        np.array(["2001-02"], "M8[M]"),
        np.array(3, ">f4"),
    ]
    coo, csr, *restored = later(tmp_path, [dense.to_sparse(), dense.to_sparse_csr(), *arrays])
    assert (coo.layout, csr.layout) == (torch.sparse_coo, torch.sparse_csr)
    assert coo.to_dense().equal(dense) and csr.to_dense().equal(dense)
    assert bits_of(restored) == bits_of(arrays)
    assert restored[1].flags.f_contiguous


def test_a_models_file_loads_into_a_model_with_tied_weights(tmp_path):
    def tied():
        model = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 9))
        model[1].weight = model[0].weight
        return model

    model, by_library, by_run = tied(), tied(), tied()
    file = save(tmp_path, model=model) / "model.safetensors"
    assert len(safetensors.torch.load_file(file)) == 2
    safetensors.torch.load_model(by_library, file)
    save(tmp_path, model=by_run)
    assert bits_of(by_library) == bits_of(by_run) == bits_of(model)
    assert by_run[0].weight is by_run[1].weight


def test_values_that_shared_a_models_memory_only_at_the_start_are_restored_apart(tmp_path):
    results = []
    for _ in range(2):
        model = torch.nn.Linear(3, 3)
        best = dict(model.state_dict())
        for _ in fermata.Run(tmp_path, best=best, model=model).steps(1):
            best.update({name: tensor + 1 for name, tensor in best.items()})
        results.append(bits_of([model, best]))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"save_evry": 5}, "'save_evry' is neither an option of Run nor an object"),
        ({"values": {"a": [object()]}}, "'values.a.0' can't be saved: it is a object"),
        ({"model": torch.nn.LazyLinear(3)}, "'model.weight' can't be saved: it has no values yet"),
        ({"loader": torch.utils.data.DataLoader([1])}, "pass it to run.enumerate"),
        ({"keep_last": 1}, "keep_last must be a whole number of at least 2"),
        ({"grace": "soon"}, "grace: .*soon"),
        ({"replicated": ["ema"]}, "replicated names 'ema'"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_any_training(tmp_path, state, message):
    with pytest.raises(fermata.InputError, match=message):
        fermata.Run(tmp_path / "run", **state)
    assert not (tmp_path / "run").exists()


def train(folder, tick, width=50, kind=torch.optim.AdamW, **more):
    model, _ = model_and_optimizer(width)
    optimizer = kind(model.parameters())
    run = fermata.Run(folder, model=model, optimizer=optimizer, **more)
    for _, batch in run.enumerate(torch.utils.data.DataLoader(Data(), 20)):
        update(model, optimizer, batch, tick)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 51}, "it had '0.weight' as float32 [50, 6], and now has it as float32 [51, 6]"),
        ({"kind": torch.optim.SGD}, "it was of the kind 'AdamW', and is now 'SGD'"),
        ({"best": {}}, "holds model, optimizer, but this run has model, optimizer, best"),
    ],
)
def test_a_changed_model_is_refused(tmp_path, change, message):
    finish(train, tmp_path)
    ending = start(lambda *given: train(*given, **change), tmp_path)
    assert (ending.status, message in ending.log) == (2, True), ending.log
    assert finish(train, tmp_path).ticks == 0


def continue_sample(folder):
    """With an empty folder and a stop at the third batch, this wrote the sample."""
    torch.manual_seed(1)
    model = torch.nn.Linear(2, 1, bias=False)
    model.weight.data.fill_(1)
    optimizer = torch.optim.SGD(model.parameters(), 0.5, momentum=0.5)
    values = {"seen": [], "best": (float("inf"), np.arange(3))}
    run = fermata.Run(folder, model=model, optimizer=optimizer, values=values)
    for epoch in run.epochs(2):
        for i, batch in run.enumerate(torch.utils.data.DataLoader(range(4), shuffle=True)):
            optimizer.zero_grad()
            model(torch.tensor([1.0, batch.item()])).backward()
            optimizer.step()
            values["seen"].append(batch.item())
            if (epoch, i, run.resumed) == (0, 2, False):
                run.request_stop()
    return model.weight.tolist(), values["seen"], values["best"][1].tolist()


def test_the_sample_of_version_1_resumes(tmp_path):
    shutil.copytree(SAMPLE, tmp_path / "run")
    assert continue_sample(tmp_path / "run") == (
        [[-6.00390625, -9.8671875]],
        [0, 1, 2, 3, 2, 3, 0, 1],
        [0, 1, 2],
    )
    assert json.loads(next(SAMPLE.glob("0*/state.json")).read_text())["version"] == 1
