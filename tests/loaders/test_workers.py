import itertools
import os
import subprocess
import sys

import psutil
import pytest

from agentlab.errors import AgentlabError
from agentlab.loaders.workers import ordered_map


def test_results_keep_their_order_and_items_are_drawn_lazily():
    items = itertools.count()
    results = ordered_map(lambda n: (n, os.getpid()), items, workers=2)
    numbers, workers = zip(*itertools.islice(results, 20), strict=True)
    results.close()
    assert numbers == tuple(range(20))
    assert next(items) <= 24
    assert not any(map(psutil.pid_exists, workers))


def test_a_worker_that_dies_is_a_clear_error():
    with pytest.raises(AgentlabError, match="worker process was killed"):
        list(ordered_map(os._exit, [1], workers=2))


def test_workers_need_no_main_guard_and_die_with_a_killed_parent(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, sys\n"
        "from agentlab.loaders.workers import ordered_map\n"
        "results = ordered_map(lambda _: os.getpid(), range(9), workers=2)\n"
        "print(next(results), flush=True)\n"
        "sys.stdin.read()\n"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], **pipes) as parent:
        worker = int(parent.stdout.readline())
        assert worker in [child.pid for child in psutil.Process(parent.pid).children()]
        parent.kill()
        # Every process of the pool holds the pipe, so it closes only when all have ended.
        parent.communicate(timeout=60)
