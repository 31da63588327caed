import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import agentlab as al
from agentlab.features import encoder, vectors


def embed(ws, texts):
    """Load texts as requests, and return their vectors."""
    ids = list(map(str, len(ws) + np.arange(len(texts))))
    ws.load(pd.DataFrame({"id": ids, "query": texts, "answer": "Done."}))
    made = vectors.request_vectors(ws._scope(), pa.chunked_array([ids]))
    return made.distinct[made.rows]


@pytest.fixture
def encoded(monkeypatch):
    """The texts that reach the encoder."""
    seen, real = [], encoder.run_encoder
    monkeypatch.setattr(
        encoder, "run_encoder", lambda m, texts: seen.extend(texts) or real(m, texts)
    )
    return seen


def test_each_distinct_text_is_encoded_once(text_ws, encoded):
    first = embed(text_ws, ["refund order 12345", "hello", None, "refund order A-99999", ""])
    second = embed(al.Workspace(text_ws.path), ["hello", "goodbye"])
    assert sorted(encoded) == ["goodbye", "hello", "refund order #"]
    np.testing.assert_array_equal(first[1], second[0])
    assert np.linalg.norm(first, axis=1).round(2).tolist() == [1, 1, 0, 1, 0]


def test_the_end_of_a_long_text_counts(text_ws):
    opening, ending = "refund my order " * 300, "zebra quokka " * 400
    whole, start, end = embed(text_ws, [opening + ending, opening, ending])
    assert min(whole @ start, whole @ end) > 0.5 > start @ end


def test_the_shortcut_is_close_and_sends_new_vocabulary_to_the_encoder(
    text_ws, encoded, monkeypatch
):
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefgh", k=4)) for _ in range(300)]
    texts = [" ".join(rng.choices(words, k=12)) for _ in range(6000)]
    texts += [f"耳机保修期是多久{'吗' * n}" for n in range(3)]
    fast = embed(text_ws, texts)
    assert len(encoded) < len(texts) / 4
    assert any("耳机" in text for text in encoded)
    exact = encoder.run_encoder(encoder.load_encoder(text_ws.settings.encoder), texts)
    assert np.einsum("ij,ij->i", fast, exact).min() > 0.85
    later = vectors.request_encoder(text_ws._scope())(texts[:5])
    np.testing.assert_allclose(later, fast[:5], atol=0.002)


def test_a_missing_encoder_says_how_to_use_a_folder(tmp_path):
    with pytest.raises(al.AgentlabError, match="--encoder FOLDER"):
        embed(al.Workspace(encoder=str(tmp_path / "no" / "model")), ["hello"])


@pytest.mark.parametrize(("factors", "error"), [("float32", 1e-5), ("bfloat16", 3e-3)])
def test_the_default_encoder_gives_the_vectors_of_sentence_transformers(
    monkeypatch, factors, error
):
    import torch

    from agentlab.features import bert

    name = al.Workspace().settings.encoder
    texts = [
        "Where is my order?",
        "Where is my parcel?",
        "耳机保修期是多久",
        " ",
        "Ünï  <s> 🙂",
        "Please refund it. " * 50,
    ]
    encoder.load_encoder(name)  # downloads it
    monkeypatch.setattr(bert, "_FACTORS", getattr(torch, factors))
    ours, theirs = (kind(name, local_files_only=True) for kind in (bert.Bert, encoder.AnyModel))
    found, expected = (encoder.run_encoder(model, texts) for model in (ours, theirs))
    np.testing.assert_allclose(found, expected, atol=error)
    assert (found * expected).sum(axis=1).min() > 0.9999
    alone = encoder.run_encoder(ours, texts[1:2])
    np.testing.assert_allclose(alone, found[1:2], atol=1e-6)
    tokens = np.array([7, 250_000])
    np.testing.assert_array_equal(ours.embeddings(tokens), theirs.embeddings(tokens))
