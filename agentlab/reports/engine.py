"""A Papermill engine that runs the built-in templates in this process.

A kernel would import every library and read the workspace a second time, which takes longer than
most reports do. These templates are plain Python, and display only through ``Report``.
"""

from typing import Any

from nbformat import NotebookNode
from papermill.engines import Engine, papermill_engines

from agentlab.reports.runner import HOST, VETTED, Host
from agentlab.store.folder import Store

NAME = "agentlab"


class InProcess(Engine):  # type: ignore[misc]
    """An error, or Ctrl-C, reaches the caller as it is."""

    @classmethod
    def execute_managed_notebook(
        cls, nb_man: Any, kernel_name: str, *, store: Store, **_: Any
    ) -> None:
        """Run each code cell, and give it the outputs that it made."""
        host = Host(store, [])
        variables = {HOST: host}
        for cell in nb_man.nb.cells:
            if cell.cell_type == "code":
                exec(cell.source, variables)
                cell.outputs = [
                    NotebookNode(output_type="display_data", data=data, metadata=VETTED)  # type: ignore[no-untyped-call]
                    for data in host.outputs
                ]
                host.outputs.clear()


papermill_engines.register(NAME, InProcess)
