"""Fine-tunes the first two layers of all-MiniLM-L6-v2 to tell the topic of a short text.

It needs the package transformers. The texts are from Debian's package fortunes.
"""

from pathlib import Path

from torch import nn
from torch.utils.data import DataLoader
from transformers import AutoModelForSequenceClassification, AutoTokenizer, DataCollatorWithPadding

NAME = "sentence-transformers/all-MiniLM-L6-v2"
FOLDER = Path("/usr/share/games/fortunes")
TOPICS = ("computers", "food", "law", "sports")


def data() -> DataLoader:
    tokenizer = AutoTokenizer.from_pretrained(NAME)
    items = [
        {**tokenizer(text, truncation=True, max_length=32), "labels": label}
        for label, topic in enumerate(TOPICS)
        for text in (FOLDER / topic).read_text("utf-8").split("\n%\n")[:100]
    ]
    return DataLoader(items, batch_size=32, collate_fn=DataCollatorWithPadding(tokenizer))


def network() -> nn.Module:
    model = AutoModelForSequenceClassification.from_pretrained(
        NAME, num_labels=len(TOPICS), num_hidden_layers=2
    )
    model.get_input_embeddings().requires_grad_(False)
    return model
