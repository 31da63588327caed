"""A real JupyterLab in a browser that can reach nothing else. The benchmark uses it too."""

import json
import os
import secrets
import subprocess
import sys
import time
from contextlib import contextmanager

import nbformat

_OPTIONS = [
    *("--no-browser", "--allow-root", "--expose-app-in-browser", "--ip=127.0.0.1", "--port=0"),
    *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
_SETTINGS = {
    "@jupyter-widgets/jupyterlab-manager/plugin": {"saveState": True},
    "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
}
_PANEL = "jupyterapp.shell.currentWidget"
_PRINTED = f"""async code => {{
    const future = {_PANEL}.sessionContext.session.kernel.requestExecute({{code}});
    let text = "";
    future.onIOPub = ({{content}}) => text += content.text ?? content.evalue ?? "";
    await future.done;
    return text.trim();
}}"""


@contextmanager
def jupyterlab(browser, folder, **context_options):
    """Serve a folder, with none of this user's own settings."""
    private = {
        name: str(folder / f".{name.lower()}")
        for name in (
            *("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"),
            *("JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"),
        )
    }
    for plugin, values in _SETTINGS.items():
        file = folder / ".jupyterlab_settings_dir" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    token, log = secrets.token_hex(16), folder / ".log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *_OPTIONS],
            cwd=folder,
            env=os.environ | private | {"JUPYTER_TOKEN": token},
            stdout=output,
            stderr=output,
        )
    try:
        while not (
            found := [f for f in folder.glob(".jupyter_run*/jpserver-*.json") if f.stat().st_size]
        ):
            assert server.poll() is None, log.read_text()
            time.sleep(0.1)
        options = {"viewport": {"width": 1400, "height": 1000}} | context_options
        with browser.new_context(**options) as context:
            yield Lab(context, folder, json.loads(found[0].read_text())["url"], token)
    finally:
        server.terminate()
        server.wait()


class Lab:
    """One tab. ``trouble`` lists its attempts to go elsewhere."""

    def __init__(self, context, folder, url, token):
        self.folder, self.trouble = folder, []
        own = (url, "blob:", "data:")
        context.route(
            lambda address: not address.startswith(own),
            lambda route: (self.trouble.append(route.request.url), route.abort()),
        )
        nbformat.write(_notebook(), folder / "work.ipynb")
        self.page = context.new_page()
        self.page.set_default_timeout(120_000)
        self.page.goto(f"{url}lab/tree/work.ipynb?token={token}")
        self._wait_for_kernel()

    def start(self, code):
        """Run code in a new cell, without waiting, and return the widget that it will show."""
        self.page.evaluate(
            f"""async code => {{
                await jupyterapp.commands.execute("notebook:insert-cell-below");
                const cell = {_PANEL}.content.activeCell;
                cell.model.sharedModel.setSource(code);
                document.querySelector("#newest")?.removeAttribute("id");
                cell.node.id = "newest";
                window.began = performance.now();
                void jupyterapp.commands.execute("notebook:run-cell");
            }}""",
            code,
        )
        return self.page.locator("#newest .alw")

    def show(self, code):
        """Run code in a new cell, and bring its widget into view."""
        widget = self.start(code)
        widget.locator(".view").first.wait_for()
        widget.evaluate("element => element.scrollIntoView({block: 'center'})")
        return widget

    def printed(self, code):
        """Run code in the notebook's kernel, and return what it prints or raises."""
        return self.page.evaluate(_PRINTED, code)

    def until(self, expression):
        """Wait for something to be true in the kernel, which answers widgets on another thread."""
        for _ in range(150):
            if (answer := self.printed(f"print(bool({expression}))")) == "True":
                return
            self.page.wait_for_timeout(200)
        raise AssertionError(f"{expression} is {answer}")

    def command(self, name, **arguments):
        self.page.evaluate(
            "([a, b]) => jupyterapp.commands.execute(a, b).then(() => {})", [name, arguments]
        )

    def restart(self):
        self.page.evaluate(f"{_PANEL}.sessionContext.restartKernel()")
        self._wait_for_kernel()

    def save(self):
        """Save the notebook with its widgets' state, and return its text."""
        self.page.evaluate(f"{_PANEL}.context.save()")
        return (self.folder / "work.ipynb").read_text()

    def _wait_for_kernel(self):
        kernel = f"window.{_PANEL.replace('.', '?.')}?.sessionContext?.session?.kernel"
        self.page.wait_for_function(f"{kernel}?.status == 'idle'")
        self.page.locator("#jupyterlab-splash").wait_for(state="detached")


def drag(page, element, *corners):
    """Drag through places given as shares of an element's size, and keep the button down."""
    box = element.bounding_box()
    for nth, (x, y) in enumerate(corners):
        page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=2)
        if not nth:
            page.mouse.down()


def lasso_left_half(page, widget):
    drag(page, widget.locator("canvas"), (0.01, 0.01), (0.5, 0.01), (0.5, 0.99), (0.01, 0.99))
    page.mouse.up()


def _notebook():
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    return nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell()], metadata=kernel)
