"""The default encoder, run straight from its files on a CPU.

Importing sentence-transformers takes as long as all the rest of a small report. This gives the
same vectors to a cosine of 0.9999, which a test checks. Texts are not padded, so a text's vector
does not depend on the others in its batch.
"""

import json
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from safetensors.torch import load_file
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn import functional

#: Enough for the downloaded folder to serve as any other model's does.
_FILES = ["*config*.json", "modules.json", "tokenizer.json", "model.safetensors"]
#: A processor that has instructions for bfloat16 multiplies it four times as fast.
_FACTORS = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
_PARTS = ("query", "key", "value")
_ROWS = 128  # a product is compiled for each number of rows, so that is rounded up


class Bert:
    """A BERT whose vector for a text is the mean over its tokens."""

    batch_tokens = 1024  # larger batches only fall out of the processor's cache

    def __init__(self, name: str, *, local_files_only: bool) -> None:
        folder = Path(
            snapshot_download(name, allow_patterns=_FILES, local_files_only=local_files_only)
        )
        self._config = json.loads((folder / "config.json").read_bytes())
        self._config |= json.loads((folder / "sentence_bert_config.json").read_bytes())
        self._weights = load_file(folder / "model.safetensors")
        for key in self._weights:
            if key.startswith("encoder") and "LayerNorm" not in key:
                self._weights[key] = self._weights[key].to(_FACTORS)
        self._words = self._weights["embeddings.word_embeddings.weight"]
        self.window: int = self._config["max_seq_length"]
        self.width: int = self._config["hidden_size"]
        self.tokenizer = Tokenizer.from_buffer((folder / "tokenizer.json").read_bytes())

    def embeddings(self, tokens: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return what the network is given for some tokens."""
        return np.asarray(self._words.numpy()[tokens])

    def run(self, batches: list[list[str]]) -> Iterator[NDArray[np.float32]]:
        """Give each core a batch of its own: sharing one, all wait for whichever is busy."""
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.window)
        split = [self.tokenizer.encode_batch_fast(texts) for texts in batches]
        cores = torch.get_num_threads()
        try:
            with ThreadPoolExecutor(
                cores, initializer=torch.set_num_threads, initargs=(1,)
            ) as pool:
                yield from pool.map(self._forward, split)
        finally:
            torch.set_num_threads(cores)

    @torch.inference_mode()
    def _forward(self, split: list[Encoding]) -> NDArray[np.float32]:
        lengths = [len(tokens) for tokens in split]
        spare = [0] * (-sum(lengths) % _ROWS)
        ids = torch.tensor([*chain(*(tokens.ids for tokens in split)), *spare])
        places = torch.tensor([*chain(*map(range, lengths)), *spare])
        states = self._words[ids] + self._weights["embeddings.token_type_embeddings.weight"][0]
        states += self._weights["embeddings.position_embeddings.weight"][places]
        states = self._norm("embeddings", states)
        for number in range(self._config["num_hidden_layers"]):
            states = self._layer(f"encoder.layer.{number}", states, lengths)
        texts = torch.split(states[: sum(lengths)], lengths)
        return torch.stack([tokens.mean(0) for tokens in texts]).numpy()

    def _layer(self, name: str, states: Tensor, lengths: list[int]) -> Tensor:
        """``states`` has the tokens of texts of these lengths, one text after another."""
        parts = [self._linear(f"{name}.attention.self.{part}", states).float() for part in _PARTS]
        mixed, end = torch.zeros_like(states), 0
        for length, texts in groupby(lengths):
            shape = len(list(texts)), length, self._config["num_attention_heads"], -1
            rows = slice(end, end := end + shape[0] * length)
            query, key, value = (part[rows].view(shape).transpose(1, 2) for part in parts)
            attended = functional.scaled_dot_product_attention(query, key, value)
            mixed[rows].view(shape).copy_(attended.transpose(1, 2))
        mixed = self._linear(f"{name}.attention.output.dense", mixed)
        states = self._norm(f"{name}.attention.output", mixed + states)
        wide = functional.gelu(self._linear(f"{name}.intermediate.dense", states))
        return self._norm(f"{name}.output", self._linear(f"{name}.output.dense", wide) + states)

    def _linear(self, name: str, states: Tensor) -> Tensor:
        return functional.linear(states.to(_FACTORS), *self._of(name))

    def _norm(self, name: str, states: Tensor) -> Tensor:
        weight, bias = self._of(f"{name}.LayerNorm")
        return functional.layer_norm(
            states, bias.shape, weight, bias, self._config["layer_norm_eps"]
        )

    def _of(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
