import sys
import warnings

import pandas as pd
import plotly.io
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config


@pytest.fixture(scope="module")
def notebook():
    """Run cells as Jupyter does, but in this process, where the libraries are already imported.

    Calling it gives what a cell showed. A cell that fails, warns or cannot be shown is an error.
    """
    main, renderer = sys.modules["__main__"], plotly.io.renderers.default
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    errors, results = [], []
    shell.displayhook.write_format_data = lambda data, _=None: results.append(data)
    shell.showtraceback = lambda error=None, **_: errors.append((error or sys.exc_info())[1])

    def run(code):
        results.clear()
        with warnings.catch_warnings(record=True) as warned, capture_output() as shown:
            for hidden in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
                warnings.simplefilter("ignore", hidden)
            result = shell.run_cell(code, store_history=True)
        if errors:
            raise errors.pop()
        result.raise_error()
        assert [str(one.message) for one in warned] == []
        return [output.data for output in shown.outputs] + results

    def reset(**names):
        shell.user_ns.clear()  # shell.reset() would also collect garbage, which takes a second
        shell.init_user_ns()
        shell.user_ns.update(names, __name__="__main__")

    run.names, run.reset = shell.user_ns, reset
    plotly.io.renderers.default = "plotly_mimetype"
    with pd.option_context("display.max_colwidth", 50):
        yield run
    plotly.io.renderers.default, sys.modules["__main__"] = renderer, main
    InteractiveShell.clear_instance()
