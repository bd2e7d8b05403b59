"""The drills' job under Hugging Face's trainer."""

from task import (
    ACCUMULATION,
    BATCH,
    EPOCHS,
    FOLDER,
    SAVE_EVERY,
    WORKERS,
    Data,
    Net,
    seed,
    write_result,
)
from transformers import TrainingArguments

from fermata.transformers import Trainer

seed()
model = Net()
arguments = TrainingArguments(
    output_dir=FOLDER,
    num_train_epochs=EPOCHS,
    per_device_train_batch_size=BATCH,
    gradient_accumulation_steps=ACCUMULATION,
    dataloader_num_workers=WORKERS,
    dataloader_pin_memory=False,
    learning_rate=1e-2,
    lr_scheduler_type="cosine",
    use_cpu=True,
    report_to="none",
    disable_tqdm=True,
    logging_strategy="no",
    save_steps=SAVE_EVERY,
    save_total_limit=2,
    seed=1,
)
Trainer(model, arguments, train_dataset=Data()).train()
write_result(model)
