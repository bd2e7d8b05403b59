"""Makes a training loop safe to preempt: it saves, exits non-zero, and resumes bit for bit."""

from fermata._core import version as __version__
from fermata.errors import Exit, InputError, NotMirrored, SaveError, Stopped
from fermata.options import Options
from fermata.run import Run

__all__ = [
    "Exit",
    "InputError",
    "NotMirrored",
    "Options",
    "Run",
    "SaveError",
    "Stopped",
    "__version__",
]
