"""Running a report template, and saving its output as one page that needs no network."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agentlab.errors import AgentlabError

_PACKAGE = Path(__file__).parents[1]
#: A wheel carries the notebooks inside the package; a checkout has them beside it.
NOTEBOOKS = (_PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent) / "notebooks"

# The kernel imports these while the slow work is still going on.
_PRELOADED = (
    "agentlab.api.reporting",
    "agentlab.api.workspace",
    "nbformat",
    "scipy.stats",
    "statsmodels.stats.multitest",
    "statsmodels.stats.proportion",
)
_KERNEL_OPTIONS = [
    f"--IPKernelApp.exec_lines=import {', '.join(_PRELOADED)}",
    "--HistoryManager.enabled=False",  # parameters may hold a condition that names a person
]


def find_template(template: str | Path) -> Path:
    """Return the notebook that a built-in template's name, or a path, stands for."""
    built_in = {path.stem: path for path in (NOTEBOOKS / "templates").glob("*.ipynb")}
    path = built_in.get(str(template), Path(template))
    if path.suffix != ".ipynb" or not path.is_file():
        raise AgentlabError(
            f"template cannot be {str(template)!r}; use {', '.join(sorted(built_in))}, or the "
            "path of a notebook."
        )
    return path


def check_output(output: Path) -> None:
    """Refuse, before any work is done, a place where a page should not go."""
    if output.suffix.lower() not in (".html", ".htm") or output.is_dir():
        raise AgentlabError(f"A report cannot be saved as {output}; name a file ending in .html.")


def run_report(
    template: Path, parameters: Mapping[str, Any], output: Path, prepare: Callable[[], object]
) -> None:
    """Write a report. If it fails, a file that was already there stays as it was.

    ``prepare`` runs while the kernel starts, for slow work that the template will find cached.
    """
    with _kernel() as kernel:
        prepare()
        notebook = _execute(template, parameters, kernel)
    page = _export(notebook, str(parameters["title"]))
    draft = output.with_name(f".{output.name}.{secrets.token_hex(4)}")
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(page, encoding="utf-8")
            draft.replace(output)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise AgentlabError(f"Could not write {output}: {error.strerror}.") from None


@contextmanager
def _kernel() -> Iterator[Any]:
    """Start this interpreter, whatever kernels the user has registered, off the network."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    with tempfile.TemporaryDirectory() as private:
        kernel = KernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            client_class="jupyter_client.asynchronous.AsyncKernelClient",
            **({} if sys.platform == "win32" else {"transport": "ipc", "ip": f"{private}/k"}),
        )
        environment = os.environ | {"PLOTLY_RENDERER": "plotly_mimetype"}  # others load a CDN
        kernel.start_kernel(extra_arguments=_KERNEL_OPTIONS, env=environment)
        try:
            yield kernel
        finally:
            kernel.shutdown_kernel(now=True)


def _execute(template: Path, parameters: Mapping[str, Any], kernel: Any) -> Any:
    import papermill

    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        return papermill.execute_notebook(
            template, None, dict(parameters), kernel_name="python3", km=kernel, progress_bar=False
        )
    except papermill.PapermillExecutionError as error:
        raise AgentlabError(
            f"The template {template.name} stopped in cell {error.exec_count} with "
            f"{error.ename}: {error.evalue}"
        ) from error


def _export(notebook: Any, title: str) -> str:
    from nbconvert import HTMLExporter
    from plotly.offline import get_plotlyjs

    layouts = Path(__file__).with_name("layouts")
    exporter = HTMLExporter(  # type: ignore[no-untyped-call]
        template_name="base", template_file="page.html.j2", extra_template_paths=[str(layouts)]
    )
    page, _ = exporter.from_notebook_node(
        notebook, {"title": title, "plotly": get_plotlyjs(), "nonce": secrets.token_hex(8)}
    )
    return str(page)
