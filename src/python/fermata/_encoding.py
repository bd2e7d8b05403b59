"""Turns a state into JSON and a table of arrays, and back, without pickle.

A value that JSON lacks becomes an object with one key, which starts with "$". Decoding imports
nothing that a file names, and calls no constructor of a user's class.
"""

import argparse
import base64
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import math
import sys
import types
from collections.abc import Callable, Hashable, Mapping
from pathlib import Path, PurePath

from fermata import _arrays, _generators, _shards
from fermata._types import Array, Json, Value, imported, is_a
from fermata.errors import InputError

_PLAIN = {type(None), bool, int, str}
_SEQUENCES: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, type] = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
}
_FACTORIES = {kind.__name__: kind for kind in (int, float, list, dict, set, str)}
_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)


def _text_of(data: bytes) -> str:
    return base64.b64encode(data).decode()


# For each tag: the type, how it is written, and how it is read.
_SCALARS: dict[str, tuple[type, Callable[[Value], Json], Callable[[Json], Value]]] = {
    "float": (float, float.__repr__, float),
    "complex": (complex, repr, complex),
    "bytes": (bytes, _text_of, base64.b64decode),
    "bytearray": (bytearray, _text_of, lambda text: bytearray(base64.b64decode(text))),
    "path": (PurePath, str, Path),
    "range": (range, lambda r: [r.start, r.stop, r.step], lambda parts: range(*parts)),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda time: [time.days, time.seconds, time.microseconds],
        lambda parts: datetime.timedelta(*parts),
    ),
    "Decimal": (decimal.Decimal, str, decimal.Decimal),
    "Fraction": (fractions.Fraction, str, fractions.Fraction),
}


def is_record(value: Value) -> bool:
    """Whether the value is nothing but its attributes."""
    is_instance = not isinstance(value, type)
    return isinstance(value, _NAMESPACES) or (is_instance and dataclasses.is_dataclass(value))


def attributes_of(record: Value) -> dict[str, Value]:
    if hasattr(record, "__dict__"):
        return dict(vars(record))
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


class Encoded:
    """The state of one object. `arrays` are the live ones, under their keys in the file."""

    def __init__(self, name: str, value: Value) -> None:
        self.name = name
        self.arrays: dict[str, Array] = {}
        # The keys of tied arrays, and the key under which each is stored.
        self.aliases: dict[str, str] = {}
        # Functions and generators, which a resume takes from the new process.
        self.live: dict[str, Value] = {}
        self._keys: dict[Hashable, str] = {}
        try:
            self.tree: Json = self._encode(value, "")
        except RecursionError:
            raise InputError(f"'{name}' can't be saved, since it contains itself") from None

    def _encode(self, value: Value, path: str) -> Json:
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            return self._items(value, path)
        if _arrays.is_array(value):
            return self._array(value, path)
        if isinstance(value, Mapping):
            return self._mapping(value, path)
        tag, content = self._other(value, path)
        return {f"${tag}": content}

    def _items(self, values: Value, path: str) -> list[Json]:
        if set(map(type, values)) <= _PLAIN:
            return list(values)
        return [self._encode(value, _join(path, index)) for index, value in enumerate(values)]

    def _mapping(self, value: Value, path: str) -> Json:
        kind = type(value)
        if kind is dict and all(type(key) is str and key[:1] != "$" for key in value):
            return {key: self._encode(item, _join(path, key)) for key, item in value.items()}
        pairs = [
            [self._encode(key, path), self._encode(item, _join(path, key))]
            for key, item in value.items()
        ]
        if kind is collections.defaultdict:
            factory = value.default_factory
            is_known = factory in _FACTORIES.values()
            return {
                "$defaultdict": [
                    factory.__name__ if is_known else self._encode(factory, path),
                    pairs,
                ]
            }
        return {f"${kind.__name__ if kind in _MAPPINGS.values() else 'dict'}": pairs}

    def _other(self, value: Value, path: str) -> tuple[str, Json]:
        kind = type(value)
        name = f"{kind.__module__}:{kind.__qualname__}"
        if is_a(value, "numpy", "generic") and not value.dtype.hasobject:
            return "numpy", [_arrays.type_name(value), _text_of(value.tobytes()), repr(value)]
        if kind is tuple:
            return "tuple", self._items(value, path)
        if kind in (set, frozenset):
            return kind.__name__, sorted(self._items(list(value), path), key=repr)
        if kind is collections.deque:
            return "deque", [self._items(value, path), value.maxlen]
        if is_a(value, "torch", "Size"):
            return "Size", list(value)
        if is_a(value, "torch", "dtype") or is_a(value, "torch", "device"):
            return kind.__name__, str(value).removeprefix("torch.")
        if _generators.is_generator(value):
            return "generator", [
                self._keep(value, path),
                self._encode(_generators.state_of(value), path),
            ]
        for tag, (scalar, write, _) in _SCALARS.items():
            if isinstance(value, scalar) and not isinstance(value, enum.Enum):
                return tag, write(value)
        if "<locals>" not in name:
            if isinstance(value, enum.Enum):
                return "enum", [name, self._encode(value.value, path)]
            if isinstance(value, tuple) and hasattr(value, "_fields"):
                return "namedtuple", [name, self._items(value, path)]
            if is_record(value):
                return "record", [name, self._encode(attributes_of(value), path)]
        if isinstance(
            value, types.FunctionType | types.MethodType | types.BuiltinFunctionType | type
        ):
            return "function", self._keep(value, path)
        raise self._refusal(
            path,
            f"it is a {kind.__qualname__}; give plain data, "
            "or an object with state_dict and load_state_dict",
        )

    def _keep(self, value: Value, path: str) -> str:
        self.live[path] = value
        return path

    def _array(self, array: Array, path: str) -> Json:
        if _arrays.is_tensor(array):
            torch = imported("torch")
            if array.layout == torch.sparse_coo:
                parts = self._items([array._indices(), array._values()], path)
                return {"$sparse_coo": [*parts, list(array.shape), array.is_coalesced()]}
            if array.layout == torch.sparse_csr:
                parts = self._items(
                    [array.crow_indices(), array.col_indices(), array.values()], path
                )
                return {"$sparse_csr": [*parts, list(array.shape)]}
            self._require_plain_tensor(_shards.local_part(array), path)
        elif array.dtype.hasobject or is_a(array, "numpy.ma", "MaskedArray"):
            raise self._refusal(path, "it is an array of objects, or a masked one")
        key = path or self.name
        while key in self.arrays or key in self.aliases or key == "__metadata__":
            key += "'"
        # Which shards are empty differs between ranks, and their keys must not.
        identity = id(array) if _shards.is_sharded(array) else _arrays.identity(array)
        first = self._keys.setdefault(identity, key) if array.ndim else key
        if first == key:
            self.arrays[key] = array
        else:
            self.aliases[key] = first
        return {"$array": first}

    def _require_plain_tensor(self, tensor: Array, path: str) -> None:
        torch = imported("torch")
        if torch.nn.parameter.is_lazy(tensor) or tensor.is_meta:
            raise self._refusal(path, "it has no values yet; initialise the model first")
        is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
        if is_wrapper or tensor.is_quantized or tensor.is_nested or tensor.layout != torch.strided:
            raise self._refusal(path, "it is a quantised, nested or wrapped tensor")

    def _refusal(self, path: str, cause: str) -> InputError:
        return InputError(
            f"'{_join(self.name, path) if path else self.name}' can't be saved: {cause}"
        )


def _join(path: str, key: Value) -> str:
    return f"{path}.{key}" if path else str(key)


class Decoder:
    def __init__(self, arrays: Mapping[str, Array], live: Mapping[str, Value]) -> None:
        self._arrays = arrays
        self._live = live

    def decode(self, tree: Json) -> Value:
        if isinstance(tree, list):
            return [self.decode(item) for item in tree]
        if not isinstance(tree, dict):
            return tree
        first = next(iter(tree), "")
        if first[:1] != "$":
            return {key: self.decode(item) for key, item in tree.items()}
        tag, content = first[1:], tree[first]
        if tag in _SCALARS:
            return _SCALARS[tag][2](content)
        if tag in _SEQUENCES:
            return _SEQUENCES[tag](self.decode(content))
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](dict(self.decode(content)))
        return self._other(tag, self.decode(content))

    def _other(self, tag: str, content: Value) -> Value:
        match tag, content:
            case "array", key:
                return self._arrays[key]
            case "function", path:
                return self._from_this_process(path)
            case "generator", [path, state]:
                _generators.set_state(self._from_this_process(path), state)
                return self._live[path]
            case "deque", [items, length]:
                return collections.deque(items, length)
            case "defaultdict", [factory, pairs]:
                return collections.defaultdict(_FACTORIES.get(factory, factory), pairs)
            case "numpy", [name, data, _]:
                dtype = _arrays.numpy_type(name)
                return imported("numpy").ndarray((), dtype, base64.b64decode(data))[()]
            case "enum", [name, value]:
                return _find_class(name, lambda kind: issubclass(kind, enum.Enum))(value)
            case "namedtuple", [name, items]:
                return tuple.__new__(
                    _find_class(name, lambda kind: hasattr(kind, "_fields")), items
                )
            case "record", [name, attributes]:
                return _record(name, attributes)
        return _of_torch(tag, content)

    def _from_this_process(self, path: str) -> Value:
        if path not in self._live:
            raise ValueError(
                f"'{path}' was a function or a generator, and must be one from the start"
            )
        return self._live[path]


def _of_torch(tag: str, content: Value) -> Value:
    import torch

    match tag:
        case "Size" | "device":
            return getattr(torch, tag)(content)
        case "dtype":
            return getattr(torch, content)
        case "sparse_coo":
            return torch.sparse_coo_tensor(
                *content[:3], is_coalesced=content[3], check_invariants=True
            )
        case "sparse_csr":
            return torch.sparse_csr_tensor(*content, check_invariants=True)
    raise ValueError(f"'${tag}' is no known kind of value")


def _find_class(name: str, is_allowed: Callable[[type], bool]) -> Value:
    module, _, path = name.partition(":")
    found: Value = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if not isinstance(found, type) or not is_allowed(found):
        raise ValueError(f"this program has no such class as {name}")
    return found


def _record(name: str, attributes: Mapping[str, Value]) -> Value:
    kind = _find_class(name, lambda kind: kind in _NAMESPACES or dataclasses.is_dataclass(kind))
    record = kind() if kind in _NAMESPACES else object.__new__(kind)
    for key, value in attributes.items():
        object.__setattr__(record, key, value)
    return record
