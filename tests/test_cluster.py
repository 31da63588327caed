"""A real Dask cluster of two processes."""

import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster
from traces import run

import agentlab as al
from agentlab import simulate
from agentlab.features import spreading
from agentlab.judge import learned
from agentlab.loaders import cluster, limits
from agentlab.loaders.workers import ordered_map
from agentlab.store import snapshot


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": 0}
    local = LocalCluster(host="127.0.0.1", dashboard_address="127.0.0.1:0", **options)
    with local, Client(local, set_as_default=False) as client:
        yield client


def tables(ws):
    found = [ws.traces(), ws.steps(), ws.signals(), ws.findings(), ws.suspects()]
    return [*found, ws.patterns().assignments]


def kill_a_worker_at(call, client, monkeypatch):
    """Kill the worker that has a task, just after it was sent. Returns a list of those killed."""
    submit, killed, calls = cluster.Pool.submit, [], iter(range(1, 10**6))

    def submit_and_kill(pool, function, item):
        future = submit(pool, function, item)
        if next(calls) == call:
            pids = client.run(os.getpid)
            busy = max(client.processing().items(), key=lambda pair: len(pair[1]))[0]
            psutil.Process(pids[busy]).kill()
            killed.append(busy)
        return future

    monkeypatch.setattr(cluster.Pool, "submit", submit_and_kill)
    return killed


def test_a_cluster_gives_the_tables_of_one_process_though_workers_are_killed(
    client, tmp_path, tiny_encoder, monkeypatch
):
    monkeypatch.setattr(limits, "CHUNK_BYTES", 200_000)
    monkeypatch.setattr(snapshot, "_CHUNK_STEPS", 800)
    monkeypatch.setattr(spreading, "_PIECE", 250)
    file = simulate.write(tmp_path / "traces.jsonl", traces=300)
    alone = al.Workspace(tmp_path / "alone", encoder=tiny_encoder, workers=1)
    shutil.copytree(alone.path, tmp_path / "shared")  # for the same key
    alone.load(file.traces)
    expected = tables(alone)

    shared = al.Workspace(tmp_path / "shared", workers=client)
    with monkeypatch.context() as patch:
        killed = kill_a_worker_at(6, client, patch)
        assert shared.load(file.traces).traces == 300
    client.wait_for_workers(2)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "assemble", None)  # in this process, which must not need them
        patch.setattr(spreading, "inputs", None)
        again = kill_a_worker_at(9, client, patch)
        shared.signals()
    assert killed and again
    for ours, theirs in zip(tables(shared), expected, strict=True):
        pd.testing.assert_frame_equal(ours, theirs)
    assert al.Workspace(shared.path).settings.workers == 1


def test_pattern_assignment_and_prediction_run_on_the_workers(client, text_ws, monkeypatch):
    monkeypatch.setattr(learned, "_PARTITION", 25)
    paths = (["look", "check", "pay"], ["look", "pay"])
    text_ws.load(
        run(f"Refund order {n}", paths[n % 2], id=f"r{n}", outcome=not n % 2) for n in range(60)
    )
    model = text_ws.train()
    expected = model.predict(text_ws), text_ws.patterns().assignments
    shutil.rmtree(text_ws.path / "cache")
    shared, sent, submit = al.Workspace(text_ws.path, workers=client), [], cluster.Pool.submit
    monkeypatch.setattr(cluster.Pool, "submit", lambda *a: sent.append(repr(a[1])) or submit(*a))
    pd.testing.assert_frame_equal(model.predict(shared), expected[0])
    pd.testing.assert_frame_equal(shared.patterns(refit=True).assignments, expected[1])
    assert sum("function predict" in call for call in sent) == 3
    assert any("function _nearest" in call for call in sent)


def test_a_schedulers_address_is_saved_and_results_keep_their_order(client, tmp_path):
    al.Workspace(tmp_path / "ws", workers=client.scheduler.address)
    cluster._clients.clear()
    ws = al.Workspace(tmp_path / "ws")
    assert ws.load([run(id="a")]).traces == len(ws) == 1
    results = ordered_map(lambda n: (n, os.getpid()), range(9), workers=ws.settings.workers)
    numbers, pids = zip(*results, strict=True)
    assert numbers == tuple(range(9)) and os.getpid() not in pids
    cluster._clients.pop(client.scheduler.address).close()


def test_a_folder_that_workers_cannot_see_is_a_clear_error(client, ws):
    ws._store.path = Path(ws.path, "elsewhere")
    with pytest.raises(al.AgentlabError, match="every worker sees"):
        list(ordered_map(repr, [ws._store], workers=cluster.address_of(client)))


def test_a_dead_scheduler_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_WAIT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        ws = al.Workspace(tmp_path / "ws", workers=f"tcp://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(al.AgentlabError, match="start the cluster"):
            ws.load([run()])


def test_without_dask_only_a_named_cluster_is_missed(tmp_path):
    script = (
        "import sys; sys.modules['distributed'] = sys.modules['dask'] = None\n"
        "import agentlab as al\n"
        f"print(len(al.load([{run()}]).traces()))\n"
        f"al.load([{run()}], workers='tcp://127.0.0.1:0')"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "1\n" and "install agentlab-workbench[dask]" in done.stderr
