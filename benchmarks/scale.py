"""From a file to a report: 200 runs, 100,000 ten-step traces, and a day more.

    AGENTLAB_DATA=... python benchmarks/scale.py --files /tmp/traffic [--notebook] [--stages]

Each time is of the commands, from a fresh process. ``--notebook`` also runs the do-it-yourself
recipe, which takes half an hour. ``--stages`` times the library's calls instead.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import traffic
from measuring import Meter, command


def stages(ws, files, folder):
    from agentlab.features.stage import examined

    meter = Meter()
    steps = meter("load", lambda: ws.load(files)).steps
    traces = meter("assemble traces", lambda: len(ws))
    meter("rules and scores", lambda: ws._ask(lambda scope: bool(examined(scope))))
    meter("vectors, peers and verdicts", lambda: len(ws.signals()))
    meter("patterns", lambda: len(ws.patterns()))
    meter("report", lambda: ws.report(folder / "report.html"))
    stored = sum(file.stat().st_size for file in ws.path.rglob("*") if file.is_file())
    print(f"{steps:,} more steps, {traces:,} traces: {meter}, {stored / 1e9:.2f} GB on disk")


def commands(file, folder):
    meter, ws = Meter(), folder / "workspace"
    assert not meter("agentlab load", lambda: command("load", file, "--workspace", ws))
    assert not meter("agentlab report", lambda: command("report", ws, "-o", folder / "report.html"))
    print(f"{file.name}: {meter}; a page of {(folder / 'report.html').stat().st_size / 1e6:.1f} MB")


def compare_patterns(file, folder, notebook):
    from patterns import labels, scores

    import agentlab as al

    truth = pd.read_csv(file.with_suffix(".truth.csv"), index_col=0).intent
    ws = al.Workspace(folder / "workspace").where("start_time < '2026-03-16'")
    for by in ("behaviour", "topic"):
        scores(f"agentlab, by {by}", truth, labels(ws.patterns(by))[truth.index])
    if notebook.exists():
        scores("the notebook", truth, pd.read_csv(notebook, index_col=0).group[truth.index] + 1)


def main(options, folder):
    files, traces = options.files or folder, options.traces
    first = traffic.write("bank", traces, files / f"bank-{traces}.jsonl")
    more = traffic.write("bank", traces // 14, files / f"day-{traces}.jsonl", range(14, 15))
    if options.stages:
        import agentlab as al

        for file in first, more:
            stages(al.Workspace(folder / "workspace"), file, folder)
        return
    meter, small = Meter(), traffic.write("bank", 200, files / "bank-200.jsonl")
    for file in small, traffic.DATA / "tau-airline.json":
        assert not meter(file.name, lambda f=file: command("report", f, "-o", folder / "r.html"))
    for file in first, more:
        commands(file, folder)
    out = files / f"notebook-{traces}"
    if options.notebook:
        script = Path(__file__).with_name("baseline.py")
        meter("the notebook", lambda: subprocess.run([sys.executable, script, first, out]))
    compare_patterns(first, folder, out / "groups.csv")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=int, default=100_000)
    parser.add_argument("--files", type=Path, help="a folder for the inputs, which is kept")
    parser.add_argument("--notebook", action="store_true")
    parser.add_argument("--stages", action="store_true")
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
