"""Real embeddings for benchmarks.probe: python -m benchmarks.embeddings FOLDER

FOLDER holds `text/newsgroups-train.csv` and `-test.csv`. It needs `transformers` and `timm`, which
download two models, and it takes about five minutes.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from transformers import AutoModel, AutoTokenizer

from .common import arrays

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def minilm(texts: list[str]) -> np.ndarray:
    """The mean over each text's first 96 tokens, at unit length."""
    tokenizer, model = AutoTokenizer.from_pretrained(MINILM), AutoModel.from_pretrained(MINILM)
    parts = []
    for start in range(0, len(texts), 64):
        options = {"padding": True, "truncation": True, "max_length": 96, "return_tensors": "pt"}
        tokens = tokenizer([text[:1000] for text in texts[start : start + 64]], **options)
        states = model(**tokens).last_hidden_state * tokens["attention_mask"][..., None]
        parts.append(torch.nn.functional.normalize(states.float().sum(1)))
    return torch.cat(parts).numpy()


def resnet(pixels: np.ndarray) -> np.ndarray:
    """ResNet-18's pooled features of images enlarged to 64×64."""
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    images = torch.from_numpy(pixels).view(-1, 1, 28, 28).split(256)
    enlarged = (torch.nn.functional.interpolate(x / 255, 64, mode="bilinear") for x in images)
    return torch.cat(
        [model((x.expand(-1, 3, -1, -1) - 0.45) / 0.225).float() for x in enlarged]
    ).numpy()


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    with torch.inference_mode(), torch.autocast("cpu"):
        x, y, test_x, test_y = arrays("fashion-mnist")
        np.savez(folder / "resnet.npz", x=resnet(x), y=y, test_x=resnet(test_x), test_y=test_y)
        files = (folder / f"text/newsgroups-{part}.csv" for part in ("train", "test"))
        train, test = (pd.read_csv(file, keep_default_na=False) for file in files)
        x, test_x = (minilm(list(frame.text)) for frame in (train, test))
        y, test_y = (np.array(list(frame.label)) for frame in (train, test))
        np.savez(folder / "minilm.npz", x=x, y=y, test_x=test_x, test_y=test_y)
