"""Hugging Face's `Trainer`, made safe to preempt: `from fermata.transformers import Trainer`."""

from fermata.transformers._trainer import Seq2SeqTrainer, Trainer

__all__ = ["Seq2SeqTrainer", "Trainer"]
