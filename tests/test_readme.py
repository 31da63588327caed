import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_the_readmes_example_runs(tmp_path, monkeypatch, tiny_encoder):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    exec(code.replace('.jsonl")', f'.jsonl", encoder={tiny_encoder!r})'), {})
    assert "tell the truth when issue_refund fails" in (tmp_path / "report.html").read_text()
