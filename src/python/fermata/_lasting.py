"""Tells what a script does to its samplers and streams between an epoch's start and their pass."""

import gc
import weakref
from collections.abc import Collection

from fermata import _arrays
from fermata._types import Value


class Lasting:
    """The iterables that exist as an epoch begins. A resume hasn't been shown the data yet, so it
    looks through the whole process. It notes the attributes only of the named classes."""

    def __init__(self, classes: Collection[str]) -> None:
        objects = gc.get_objects()
        kinds = {
            kind
            for kind in set(map(type, objects))
            if hasattr(kind, "__iter__") and kind.__dictoffset__ and kind.__weakrefoffset__
        }
        # PyTorch can't swap a tensor that has a weak reference.
        found = [one for one in objects if type(one) in kinds and not _arrays.is_array(one)]
        self._objects = weakref.WeakValueDictionary({id(one): one for one in found})
        self._attributes = {
            id(one): dict(one.__dict__) for one in found if type(one).__name__ in classes
        }

    def has(self, part: Value) -> bool:
        if id(part) in self._objects:
            return True
        # After `gc.freeze`, what existed then is no longer listed.
        return bool(gc.get_freeze_count()) and id(part) not in map(id, gc.get_objects())

    def was_empty(self, part: Value, name: str) -> bool:
        """Such an attribute may have been filled by the object itself, as when asked its length."""
        return id(part) in self._attributes and self._attributes[id(part)].get(name) is None

    def was_set(self, part: Value, name: str) -> bool:
        """Whether the script has given the attribute another value since."""
        before = self._attributes.get(id(part), part.__dict__)
        return not self.has(part) or before.get(name) is not part.__dict__.get(name)
