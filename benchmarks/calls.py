"""Time every public call, widget, template and command, twice in a row.

    python benchmarks/traffic.py bank 20000 bank.jsonl
    python benchmarks/calls.py bank.jsonl [--only patterns replay]

The source is a file from traffic.py or a workspace of such traces, which is copied. A time
includes showing the result as a notebook does. Widgets are timed up to their page; widgets.py
times them in the browser. The last calls change the workspace, and run once.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from measuring import command

import agentlab as al

SETUP = """
one, two = ws.sql("select trace_id from traces order by steps desc, 1 limit 2").trace_id
v1, v2 = ws.where("version = 'v1'"), ws.where("version = 'v2'")
run, errors = ws.where(f"trace_id = '{one}'"), "select trace_id from steps where status = 'error'"
"""
REPEATED = """
len(ws)
ws.traces()
ws.between("2026-03-03", "2026-03-04").steps()
run.steps()
ws.where("tags['channel'] = 'web'")
ws.sql("select name, count(*) from steps where kind = 'tool' group by 1")
ws.signals()
ws.findings()
ws.findings().summary()
ws.tools()
ws.peers(one)
ws.where("verdict = 'failure'").traces()
run.suspects()
ws.suspects()
ws.patterns()
ws.patterns().assignments
ws.patterns().broad
ws.patterns().changes()
ws.patterns().within(v2)
ws.patterns()[1]
ws.patterns()[1].diagnose()
ws.patterns().assign("Where is my order?")
ws.patterns().map()
ws.patterns().plot()
ws.similar(one)
v2.patterns(by="topic")
v2.diagnose()
ws.metrics(by="version", every="1d").plot()
ws.metrics(by="tool")
ws.capabilities().plot()
ws.root_cause("failure_rate", baseline=v1)
ws.root_cause("failure_rate").plot()
ws.drivers("latency")
ws.alerts()
v2.compare(v1)
ws.savings()
ws.replay(one).to_html()
ws.replay(one, compare=two).to_html()
ws.browse()
ws.browse(queue=True)
ws.patterns().explore()
ws.reports()
run.export(out / "cases.jsonl")
"""
ONCE = """
ws.report(out / "r.html")
ws.report(out / "r.html", template="comparison")
ws.report(out / "r.html", template="incident")
ws.report(out / "r.html", template="cost")
ws.report(out / "r.html", template="decision", trace_id=one)
command("--help")
command("alerts", ws.path, "--dry-run")
ws.patterns().rename(1, "Renamed")
ws.label({one: "failure"})
ws.signals()  # after a label
ws.patterns()  # after a label
ws.add_check("short", requires="[.。]"); ws.findings()
ws.remove_check("short")
ws.label(ws.sql(f"select trace_id, trace_id not in ({errors}) as success from traces"))
model = ws.train(); model
model.card
model.predict()
model.explain(one)
model.explain(two)
ws.signals()  # with a model
run.suspects()  # with a model
ws.suspects()  # with a model
command("forget", ws.path, f"trace_id = '{two}'")
ws.expire(keep_days=1)
"""


def main(source, only, out):
    if source.is_dir():
        shutil.copytree(source, out / "workspace")
    shell = InteractiveShell.instance(history_load_length=0)
    shell.user_ns.update(ws=al.Workspace(out / "workspace"), out=out, command=command, file=source)

    def timed(line):
        start = time.perf_counter()
        with capture_output() as shown:
            result = shell.run_cell(line)
        if result.success:
            return f"{time.perf_counter() - start:8.2f}"
        return f" {result.error_in_exec!r} {shown.stderr}"

    if source.is_file():
        print(timed("ws.load(file)"), " " * 8, " ws.load(file)")
    shell.run_cell(SETUP, silent=True).raise_error()
    for lines, times in (REPEATED, 2), (ONCE, 1):
        for line in lines.strip().splitlines():
            if not only or any(word in line for word in only):
                print(f"{' '.join(timed(line) for _ in range(times)):17}  {line}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("--only", nargs="*", help="the calls that have one of these words")
    with tempfile.TemporaryDirectory() as scratch:
        main(**vars(parser.parse_args()), out=Path(scratch))
