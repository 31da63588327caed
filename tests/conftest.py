import os
import shutil
from pathlib import Path

import pytest

import agentlab as al


@pytest.fixture(scope="session")
def public_data():
    """The folder that holds data/ and formats/ (see docs/benchmarks.md)."""
    folder = Path(os.environ.get("AGENTLAB_DATA", ""), "data")
    if not (folder / "tau-airline.json").exists():
        pytest.skip("set AGENTLAB_DATA to the folder of public data")
    return folder


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A model folder whose vectors are alike when texts share words. It needs no download."""
    import numpy as np
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    # Every pair of letters is a token, and so is every Chinese character.
    letters = "abcdefghijklmnopqrstuvwxyz0123456789"
    pieces = [*letters, *(a + b for a in letters for b in letters)]
    chinese = map(chr, range(0x4E00, 0x9FA6))
    vocabulary = ["[UNK]", *pieces, *(f"##{piece}" for piece in pieces), *chinese]
    tokenizer = Tokenizer(models.WordPiece({token: i for i, token in enumerate(vocabulary)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    weights = np.random.default_rng(0).normal(size=(len(vocabulary), 96)).astype(np.float32)
    weights[0] *= 0.1
    folder = tmp_path_factory.mktemp("encoder")
    module = StaticEmbedding(tokenizer, embedding_weights=weights)
    SentenceTransformer(modules=[module]).save(str(folder), create_model_card=False)
    return str(folder)


@pytest.fixture
def ws(tmp_path):
    """An empty workspace. Tests that need text vectors use ``text_ws``."""
    return al.Workspace(tmp_path / "workspace")


@pytest.fixture
def text_ws(tmp_path, tiny_encoder):
    return al.Workspace(tmp_path / "workspace", encoder=tiny_encoder)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("install Chromium to run the browser tests")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium or "chromium")
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def page(browser):
    """A tab with no network."""
    return browser.new_page(offline=True)
