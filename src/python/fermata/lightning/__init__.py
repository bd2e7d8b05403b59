"""Lightning's `Trainer`, made safe to preempt: `from fermata.lightning import Trainer`."""

from fermata.lightning._trainer import Trainer

__all__ = ["Trainer"]
