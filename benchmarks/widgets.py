"""Time the widgets in a real JupyterLab, and weigh a notebook that holds all three.

    python benchmarks/widgets.py [--workspace DIR]

By default 2,000 simulated runs are repeated to make up the points; with a large workspace of
your own, its runs are. Places are drawn around a centre for each pattern, so no layout is timed.
Times are taken in the browser, up to the frame that shows the result.
"""

import argparse
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

import agentlab as al
from agentlab import simulate

sys.path[0] = str(Path(__file__).parents[1] / "tests")  # where this file would hide widgets/
from traces import agent, llm, otlp, tool  # noqa: E402
from widgets.lab import drag, jupyterlab  # noqa: E402

REPEATS = 3
SETUP = """
import agentlab as al, numpy as np, pandas as pd
ws, long = al.Workspace({runs!r}), al.Workspace({long!r})
patterns = ws.patterns()

def places(size):
    runs, random = patterns.assignments, np.random.default_rng(0)
    runs = runs.iloc[np.resize(np.arange(len(runs)), size)]
    centres = random.random((1000, 2))[runs.pattern_id.fillna(0).astype(int) % 1000]
    x, y = (centres + random.normal(0, 0.03, (size, 2))).T
    return pd.DataFrame({{"trace_id": runs.trace_id, "x": x, "y": y}})
"""
UNTIL = """selector => new Promise(resolve => {
    const look = () => document.querySelector(selector)
        ? setTimeout(() => resolve(performance.now() - began)) : requestAnimationFrame(look);
    look();
})"""
ANSWERED = "#newest .differences[aria-busy=false]"


def long_trace(steps=5000):
    """A model and its tools by turns, with about 600 characters a step, and nothing to fold."""
    spans, words = [agent(1, at=(0, 10 * steps))], "the order was checked and found to be fine " * 7
    for n in range(2, steps + 1):
        at, text = (10 * n - 20, 10 * n - 10), f"{words}{n}"
        said = {"gen_ai.tool.call.arguments": f'{{"n": "{text}"}}', "gen_ai.tool.call.result": text}
        if n % 2:
            spans.append(llm(n, 1, at=at, tokens=(900, 60), sent=[("user", text)], says=text))
        else:
            spans.append(tool(n, 1, f"tool_{n % 14}", at=at))
            spans[-1]["attributes"] += [
                {"key": k, "value": {"stringValue": v}} for k, v in said.items()
            ]
    return otlp(*spans)


def report(name, times):
    middle, least, most = statistics.median(times), min(times), max(times)
    print(f"{name}: {middle:,.0f} ms ({least:,.0f} to {most:,.0f})", flush=True)


def shown(lab, code, selector):
    lab.command("notebook:clear-all-cell-outputs")
    lab.start(code)
    return lab.page.evaluate(UNTIL, f"#newest {selector}")


def lassos(lab):
    """Time from letting go until Python has the selection, and its differences are shown."""
    page, widget = lab.page, lab.page.locator("#newest .alw")
    widget.scroll_into_view_if_needed()
    page.evaluate("addEventListener('pointerup', () => began = performance.now(), true)")
    for nth in range(-1, REPEATS):
        right = 0.5 + nth / 20
        drag(page, widget.locator("canvas"), (0.02, 0.02), (right, 0.02), (right, 0.9), (0.02, 0.9))
        page.mouse.up()
        taken = page.evaluate(UNTIL, ANSWERED)
        count = widget.locator(".chosen b").inner_text()
        assert lab.printed("print(repr(explorer))").endswith(f" {count} selected>")
        if nth >= 0:  # the first waits for what the explorer loads after it has drawn
            yield taken


def main(workspace, folder):
    if not workspace:
        workspace = folder / "runs"
        al.Workspace(workspace).load(trace.request for trace in simulate.generate(traces=2000))
    al.Workspace(workspace, create=False).patterns()
    long = al.Workspace(folder / "long")
    long.load([long_trace()])
    long.signals()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-3d-apis"]
        )
        with jupyterlab(browser, folder) as lab:
            assert not (
                problem := lab.printed(SETUP.format(runs=str(workspace), long=str(long.path)))
            ), problem
            replay = f"long.replay('{1:032x}')"
            times = [
                (shown(lab, replay, "[role=treeitem]"), lab.page.evaluate(UNTIL, "#newest .rank"))
                for _ in range(1 + REPEATS)
            ]
            report("5,000 steps open, as a kernel's first widget", times[0][:1])
            report("5,000 steps open", [opened for opened, _ in times[1:]])
            report(
                "  with all their text and the steps to inspect", [done for _, done in times[1:]]
            )
            for size, repeats in ((100_000, REPEATS), (1_000_000, 1)):
                times = []
                for _ in range(repeats):
                    lab.printed(f"explorer = patterns.explore(places=places({size}))")
                    times.append(shown(lab, "explorer", f"canvas[data-drawn='{size}']"))
                    lab.page.locator("#newest optgroup").first.wait_for(state="attached")
                report(f"{size:,} points drawn", times)
                report(f"Lasso at {size:,}", list(lassos(lab)))
            lab.show(replay)
            lab.show("ws.browse()")
            print(f"Saved notebook with all three: {len(lab.save().encode()) / 1e6:.2f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workspace", type=lambda path: Path(path).resolve())
    with tempfile.TemporaryDirectory() as name:
        main(parser.parse_args().workspace, Path(name))
