"""Real processes that are killed, race one another, or run out of space."""

import random
import subprocess
import sys
import time

import pytest
from traces import run, write_lines

import agentlab as al

RUNS, STEPS = 1200, 4
# Each slice is a load of its own, so that a kill or a race can land between or inside commits.
LOADER = """
import json, sys
import agentlab as al
ws, runs = al.Workspace(sys.argv[1]), [json.loads(line) for line in open(sys.argv[2])]
print(flush=True)
for start in range(0, len(runs), 100):
    ws.load(runs[start : start + 100])
"""


@pytest.fixture
def export(tmp_path):
    rng = random.Random(0)
    runs = (run(rng.randbytes(300).hex(), ["look"], id=f"r{n}") for n in range(RUNS))
    return write_lines(tmp_path / "runs.jsonl", runs)


def start_loader(folder, export):
    return subprocess.Popen([sys.executable, "-c", LOADER, folder, export], stdout=subprocess.PIPE)


def count_whole_traces(ws):
    counts = ws.sql("select count(*) as steps, count(distinct trace_id) as traces from steps")
    assert counts.steps[0] == STEPS * counts.traces[0]
    return counts.traces[0]


def test_a_loader_killed_at_random_moments_can_simply_be_repeated(ws, export):
    rng, stored = random.Random(1), 0
    for _ in range(6):
        with start_loader(ws.path, export) as loader:
            loader.stdout.readline()
            time.sleep(rng.uniform(0.05, 0.4))
            loader.kill()
        before, stored = stored, count_whole_traces(ws)
        assert stored >= before
    assert ws.load(export).traces == RUNS - stored
    assert count_whole_traces(ws) == RUNS


def test_two_loaders_and_a_reader_race_from_an_empty_folder(tmp_path, export):
    with start_loader(tmp_path / "ws", export) as one, start_loader(tmp_path / "ws", export) as two:
        one.stdout.readline()
        ws, seen = al.Workspace(tmp_path / "ws"), [0]
        while one.poll() is None or two.poll() is None:
            seen.append(count_whole_traces(ws))
    assert (one.returncode, two.returncode) == (0, 0)
    assert seen == sorted(seen)
    assert count_whole_traces(ws) == RUNS


def test_a_full_disk_loses_nothing(tmp_path, export):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o"]
    if sys.platform != "linux" or subprocess.call([*mount, "size=300k", "tmpfs", disk]):
        pytest.skip("needs the right to mount a small file system")
    try:
        ws = al.Workspace(disk / "ws")
        ws.load([run(calls=["look"], id="first")])
        with pytest.raises(al.AgentlabError, match="free some space"):
            ws.load(export)
        subprocess.check_call([*mount, "remount,size=50m", disk])
        assert count_whole_traces(ws) == 1
        ws.load(export)
        assert count_whole_traces(ws) == RUNS + 1
    finally:
        subprocess.check_call(["umount", "--lazy", disk])
