"""The random generators of Python, NumPy and PyTorch: their states, and their seeds for a batch."""

import hashlib
import random
from collections.abc import Callable, Mapping
from typing import TypeVar

from fermata._types import Value, imported, is_a

Result = TypeVar("Result")

# The generator behind the module `random`, and the methods of its base class, which are in C.
_PYTHON: Value = imported("random")._inst
_base: Value = super(random.Random, _PYTHON)
_get_python_state, _set_python_state, _seed_python = _base.getstate, _base.setstate, _base.seed


def is_generator(value: Value) -> bool:
    return (
        (isinstance(value, random.Random) and not isinstance(value, random.SystemRandom))
        or is_a(value, "numpy.random", "Generator")
        or is_a(value, "numpy.random", "RandomState")
        or is_a(value, "torch", "Generator")
    )


def _without_arrays(state: Value) -> Value:
    if isinstance(state, dict):
        return {key: _without_arrays(value) for key, value in state.items()}
    return state.tolist() if hasattr(state, "tolist") else state


def state_of(generator: Value) -> Value:
    """Returns plain data. The modules `random` and `numpy.random` stand for their own generator."""
    if hasattr(generator, "getstate"):
        return generator.getstate()
    if hasattr(generator, "bit_generator") and not hasattr(generator, "get_state"):
        return _without_arrays(generator.bit_generator.state)
    if is_a(generator, "torch", "Generator"):
        return bytes(generator.get_state().tolist())
    return _without_arrays(generator.get_state(legacy=False))


def set_state(generator: Value, state: Value) -> None:
    if hasattr(generator, "setstate"):
        generator.setstate(state)
    elif is_a(generator, "torch", "Generator"):
        torch = imported("torch")
        generator.set_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def reseed(generator: Value, seed: int) -> None:
    if hasattr(generator, "manual_seed"):
        generator.manual_seed(seed)
    elif hasattr(generator, "seed"):
        generator.seed(seed % 2**32)
    else:
        generator.bit_generator.state = type(generator.bit_generator)(seed).state


def on_the_host() -> dict[str, Value]:
    """Returns the global generators of the libraries that are in use."""
    found: dict[str, Value] = {"python": random}
    if numpy := imported("numpy"):
        found["numpy"] = numpy.random
    if torch := imported("torch"):
        found["torch"] = torch.default_generator
    return found


def _on_cards() -> dict[str, Value]:
    """The list is empty until CUDA has started, and reading it makes no context on a card."""
    torch = imported("torch")
    generators = torch.cuda.default_generators if torch else ()
    return {f"cuda:{card}": generator for card, generator in enumerate(generators)}


def all_states(others: Mapping[str, Value]) -> dict[str, Value]:
    """Returns the states of the global generators, and of these."""
    return {name: state_of(one) for name, one in {**on_the_host(), **_on_cards(), **others}.items()}


def set_all_states(states: Mapping[str, Value], others: Mapping[str, Value]) -> None:
    if "cuda:0" in states and (torch := imported("torch")) and torch.cuda.is_available():
        torch.cuda.init()
    for name, generator in {**on_the_host(), **_on_cards(), **others}.items():
        if name in states:
            set_state(generator, states[name])


def seed_from(*key: Value) -> int:
    """Leaves room to add a batch's number below 2⁶³."""
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=7).digest(), "little")


class Seeding:
    """Runs the work for a batch with generators that depend on nothing but its number.

    `seeds` has a seed for each of the global generators, and for those in `others`. All are put
    back afterwards, so it makes no difference which process does the work, or when.
    """

    def __init__(self, seeds: Mapping[str, int], others: Mapping[str, Value]) -> None:
        self._seeds = seeds["python"], seeds.get("numpy", 0), seeds.get("torch", 0)
        self._numpy = imported("numpy").random if "numpy" in seeds else None
        # Swapping NumPy's generator is far quicker than copying its state.
        self._spare = self._numpy and self._numpy.MT19937(0)
        self._torch = imported("torch").default_generator if "torch" in seeds else None
        self._others = [(one, seeds[name]) for name, one in others.items() if name in seeds]

    def call(self, number: int, work: Callable[..., Result], *arguments: Value) -> Result:
        """Each call comes after a step has emptied the caches, so every line costs microseconds."""
        numpy, torch, (python_seed, numpy_seed, torch_seed) = self._numpy, self._torch, self._seeds
        python_state, spare_normal = _get_python_state(), _PYTHON.gauss_next
        _seed_python(python_seed + number)
        _PYTHON.gauss_next = None
        if numpy:
            numpy_generator = numpy.get_bit_generator()
            numpy.set_bit_generator(self._spare)
            numpy.seed((numpy_seed + number) % 2**32)
        if torch:
            torch_state = torch.get_state()
            torch.manual_seed(torch_seed + number)
        try:
            return (
                self._call_with_others(number, work, arguments)
                if self._others
                else work(*arguments)
            )
        finally:
            _set_python_state(python_state)
            _PYTHON.gauss_next = spare_normal
            if numpy:
                numpy.set_bit_generator(numpy_generator)
            if torch:
                torch.set_state(torch_state)

    def _call_with_others(
        self, number: int, work: Callable[..., Result], arguments: Value
    ) -> Result:
        states = [_quick_state_of(generator) for generator, _ in self._others]
        for generator, seed in self._others:
            reseed(generator, seed + number)
        try:
            return work(*arguments)
        finally:
            for (generator, _), state in zip(self._others, states, strict=True):
                _exchange(generator, state)


class PrivateGenerators:
    """Lets a sampler draw from the usual generators as if nothing else did.

    They are seeded once, and each call goes on from the last. So it makes no difference how the
    sampler's work is split into calls.
    """

    def __init__(self, seeds: Mapping[str, int], others: Mapping[str, Value]) -> None:
        numpy = imported("numpy").random if "numpy" in seeds else None
        self._numpy, self._spare = numpy, numpy and numpy.MT19937(seeds["numpy"])
        self._python = random.Random(seeds["python"]).getstate()
        self._others = {
            name: one
            for name, one in {**others, "torch": on_the_host().get("torch")}.items()
            if name in seeds
        }
        self._states = {}
        for name, generator in self._others.items():
            before = _quick_state_of(generator)
            reseed(generator, seeds[name])
            self._states[name] = _exchange(generator, before)

    def _swap(self) -> None:
        python = random.getstate()
        random.setstate(self._python)
        self._python = python
        if self._numpy:
            spare, self._spare = self._spare, self._numpy.get_bit_generator()
            self._numpy.set_bit_generator(spare)
        for name, generator in self._others.items():
            self._states[name] = _exchange(generator, self._states[name])

    def call(self, work: Callable[..., Result], *arguments: Value) -> Result:
        self._swap()
        try:
            return work(*arguments)
        finally:
            self._swap()


def _quick_state_of(generator: Value) -> Value:
    return generator.get_state() if is_a(generator, "torch", "Generator") else state_of(generator)


def _exchange(generator: Value, state: Value) -> Value:
    before = _quick_state_of(generator)
    if is_a(generator, "torch", "Generator"):
        generator.set_state(state)
    else:
        set_state(generator, state)
    return before


def drop_spare_normal() -> None:
    """Does to NumPy's generator what `Seeding` does: it forgets a normal number that it has drawn
    ahead. So a run's bits don't depend on whether it has workers."""
    if numpy := imported("numpy"):
        numpy.random.set_bit_generator(numpy.random.get_bit_generator())
