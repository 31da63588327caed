"""Running a template with Papermill: a built-in one in this process, any other in a kernel."""

import json
import logging
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from agentlab.errors import AgentlabError
from agentlab.reports.saving import Output
from agentlab.store.folder import Store

_PACKAGE = Path(__file__).parents[1]
#: A wheel carries the notebooks inside the package; a checkout has them beside it.
NOTEBOOKS = (_PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent) / "notebooks"
TEMPLATES = NOTEBOOKS / "templates"

#: The metadata of an output that has passed the gate. A summary has no others.
VETTED = {"agentlab": "vetted"}
#: The variable in which a template that runs in this process finds its :class:`Host`.
HOST = "_agentlab_host"

# The import goes on beside the slow work. The collector would walk its millions of objects again
# and again.
_START = "import gc; gc.set_threshold(100_000); import agentlab.api.templating"
_COLOURS = re.compile(r"\x1b\[[\d;]*m")
_KERNEL_OPTIONS = [
    f"--IPKernelApp.exec_lines={_START}",
    "--HistoryManager.enabled=False",  # parameters may hold a condition that names a person
]


class Host(NamedTuple):
    """The store that this process has open, and the list that takes a template's outputs."""

    store: Store
    outputs: list[Output]


def find_template(template: str | Path) -> Path:
    """Return the notebook that a built-in template's name, or a path, stands for."""
    built_in = {path.stem: path for path in TEMPLATES.glob("*.ipynb")}
    path = built_in.get(str(template), Path(template))
    if path.suffix != ".ipynb" or not path.is_file():
        raise AgentlabError(
            f"template cannot be {str(template)!r}; use {', '.join(sorted(built_in))}, or the "
            "path of a notebook."
        )
    return path


def parameters_of(template: Path) -> set[str]:
    """Return the names that a template's parameters cell sets."""
    try:
        cells = json.loads(template.read_bytes())["cells"]
        tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", ())]
    except (ValueError, KeyError, TypeError) as error:
        raise AgentlabError(f"The template {template} is not a notebook ({error}).") from None
    source = "\n".join("".join(cell["source"]) for cell in tagged)
    return set(re.findall(r"^(\w+) *[:=]", source, re.MULTILINE))


def run_template(
    template: Path, parameters: Mapping[str, Any], store: Store, prepare: Callable[[], object]
) -> list[Output]:
    """Run a template, and return its outputs and its text cells.

    ``prepare`` runs while a kernel starts, for slow work that the template will find cached.
    """
    if template.parent == TEMPLATES:
        from agentlab.reports import engine

        notebook = _execute(template, parameters, engine_name=engine.NAME, store=store)
    else:
        with _kernel() as kernel:
            prepare()
            notebook = _execute(template, parameters, km=kernel)
    outputs: list[Output] = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown" and "hide" not in cell.metadata.get("tags", ()):
            outputs.append({"text/markdown": cell.source})
        for output in cell.get("outputs", ()):
            if parameters["audience"] == "summary" and output.get("metadata") != VETTED:
                continue
            if output.get("name") == "stdout":
                outputs.append({"text/plain": _COLOURS.sub("", output.text)})
            outputs.append(output.get("data", {}))
    return outputs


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


def _execute(template: Path, parameters: Mapping[str, Any], **engine: Any) -> Any:
    import papermill
    from nbclient.exceptions import DeadKernelError

    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        return papermill.execute_notebook(
            template, None, dict(parameters), kernel_name="python3", progress_bar=False, **engine
        )
    except papermill.PapermillExecutionError as error:
        if error.ename == AgentlabError.__name__:
            raise AgentlabError(error.evalue) from None
        raise AgentlabError(
            f"The template {template.name} stopped in cell {error.exec_count} with "
            f"{error.ename}: {error.evalue}"
        ) from error
    except DeadKernelError:
        raise AgentlabError(
            f"The kernel that ran {template.name} died, perhaps for lack of memory; try a shorter "
            "period."
        ) from None
