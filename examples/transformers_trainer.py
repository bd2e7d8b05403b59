"""Fine-tunes a language model on a text file, under Hugging Face's trainer:

python transformers_trainer.py FOLDER TEXT_FILE [STEPS [MODEL]]

The model is a name on the Hugging Face Hub, or a folder.
"""

import sys
from pathlib import Path

import transformers

from fermata.transformers import Trainer

BLOCK = 32


def main(folder: str, text: str, steps: str = "12", name: str = "distilbert/distilgpt2") -> None:
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokens = tokenizer(Path(text).read_text(encoding="utf-8"), verbose=False)["input_ids"]
    blocks = [tokens[start : start + BLOCK] for start in range(0, len(tokens) - BLOCK, BLOCK)]
    data = [{"input_ids": block, "labels": block} for block in blocks]

    arguments = transformers.TrainingArguments(
        output_dir=folder,
        max_steps=int(steps),
        per_device_train_batch_size=2,
        logging_steps=1,
        save_steps=0.34,
        save_total_limit=1,
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, transformers.default_data_collator, train_dataset=data)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main(*sys.argv[1:])
