"""Names for what has no static type, and for the frameworks, which are all optional."""

import sys
from typing import Any, TypeAlias

# Whatever a user's object holds or returns.
Value: TypeAlias = Any
# A NumPy array or a tensor.
Array: TypeAlias = Any
Json: TypeAlias = Any


def imported(name: str) -> Value:
    """Returns a module if the program has imported it, and else None. No object of its can exist
    otherwise, so Fermata needn't pay for the import."""
    return sys.modules.get(name)


def is_a(value: Value, module: str, name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))
