"""Running a report template, and saving its output as one page that needs no network."""

import logging
import secrets
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from agentlab.errors import AgentlabError

_PACKAGE = Path(__file__).parents[1]
#: A wheel carries the notebooks inside the package; a checkout has them beside it.
NOTEBOOKS = (_PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent) / "notebooks"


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


def run_report(template: Path, parameters: Mapping[str, Any], output: Path) -> None:
    """Write a report. If it fails, a file that was already there stays as it was."""
    page = _export(_execute(template, parameters), str(parameters["title"]))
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


def _execute(template: Path, parameters: Mapping[str, Any]) -> Any:
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager

    with tempfile.TemporaryDirectory() as private:

        class OwnKernel(AsyncKernelManager):
            """Runs this interpreter, whatever kernels the user has registered, off the network."""

            def __init__(self, **options: Any) -> None:
                super().__init__(**options, kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
                if sys.platform != "win32":
                    self.transport, self.ip = "ipc", f"{private}/k"

        logging.getLogger("papermill").setLevel(logging.ERROR)
        try:
            return papermill.execute_notebook(
                template,
                None,
                parameters=dict(parameters),
                kernel_name="python3",
                kernel_manager_class=OwnKernel,
                shutdown_kernel="immediate",
                progress_bar=False,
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
