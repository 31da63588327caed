"""What all three widgets can do: answer named requests, replay a run, label it, and be a page."""

import os
from pathlib import Path
from typing import Any, Literal, get_type_hints

import anywidget
import msgspec
import pyarrow as pa
import traitlets

from agentlab import schema
from agentlab.diagnosis.alignment import best_peers
from agentlab.errors import AgentlabError
from agentlab.gnn.saving import saved
from agentlab.store.scope import Scope
from agentlab.store.writing import write_labels
from agentlab.widgets import exports, pages, whatif
from agentlab.widgets.messages import prompts
from agentlab.widgets.runs import Ask, Json, check_id, compared, ids_table, list_rows, whole_runs

_PEERS_OFFERED = 8


class Viewer(anywidget.AnyWidget):  # type: ignore[misc]
    """A widget whose saved state holds no trace text: the browser asks for what it shows.

    The request ``x`` is answered by the method ``_answer_x``, with its arguments checked against
    the method's types.
    """

    _esm = pages.bundle()
    _start = traitlets.Dict().tag(sync=True)

    def __init__(self, ask: Ask, **start: Any) -> None:
        super().__init__(_start=start)
        self._ask = ask
        self.on_msg(self._reply)

    def _reply(self, _: object, request: Json, __: object) -> None:
        try:
            reply = {"value": self._answer(request["name"], **request["arguments"])}
        except AgentlabError as error:
            reply = {"error": str(error)}
        except Exception as error:  # the kernel would only log it, where nobody looks
            reply = {"error": f"{type(error).__name__}: {error}"}
        self.send({"id": request.get("id")}, [msgspec.json.encode(reply)])

    def _answer(self, name: str, /, **arguments: Any) -> Any:
        method = getattr(self, f"_answer_{name}")
        types = get_type_hints(method)
        checked = {k: msgspec.convert(v, types[k], str_keys=True) for k, v in arguments.items()}
        return method(**checked)

    def _state(self) -> object:
        """Return something that changes whenever the workspace does."""
        snapshot = self._ask(lambda scope: scope.snapshot)
        model = saved(snapshot.store)
        return snapshot.versions, snapshot.settings, model and model.identity

    def _answer_run(self, trace_id: str, brief: bool = False) -> Json:
        return self._ask(lambda scope: _runs(scope, trace_id, brief=brief)[0])

    def _answer_prompts(self, trace_id: str) -> object:
        return self._ask(lambda scope: prompts(scope.among(ids_table([trace_id]))).get(trace_id))

    def _answer_peers(self, trace_id: str) -> object:
        def offer(scope: Scope) -> list[Json]:
            peers = best_peers(scope.whole, ids_table([trace_id]))[trace_id][:_PEERS_OFFERED]
            return list_rows(scope, [peer["trace_id"] for peer in peers])

        return self._ask(offer)

    def _answer_compare(self, trace_id: str, other: str) -> object:
        def compare(scope: Scope) -> Json:
            ours, theirs = _runs(scope, trace_id, other)
            return compared(ours, theirs) | {"other": theirs}

        return self._ask(compare)

    def _answer_label(
        self, trace_id: str, column: Literal["outcome", "faulty_step", "note"], value: str
    ) -> object:
        """Save one column of a label, which leaves the others. An empty value withdraws it."""
        if column == "outcome" and value not in ("", *schema.OUTCOMES):
            raise AgentlabError(f"The outcome cannot be {value!r}; use one of {schema.OUTCOMES}.")
        label = pa.Table.from_pylist([{"trace_id": trace_id, column: value}], schema.LABELS)
        write_labels(self._ask(lambda scope: scope.snapshot.store), label)
        return self._ask(lambda scope: list_rows(scope, [trace_id])[0])

    def _answer_destination(self) -> object:
        return self._ask(whatif.destination)

    def _answer_what_if(self, trial: whatif.Trial) -> object:
        return self._ask(lambda scope: whatif.resend(scope, trial))

    def _page(self, title: str, answers: Json, path: str | os.PathLike[str] | None) -> str:
        page = pages.page(title, pages.fragment(self._start, answers))
        store = self._ask(lambda scope: scope.snapshot.store)
        traces = len(answers.get("rows") or answers["runs"])
        if path is None:
            store.audit("export", traces=traces)
        elif Path(path).suffix.lower() in (".html", ".htm"):
            exports.save(store, Path(path), page.encode(), traces)
        else:
            raise AgentlabError(f"path cannot be {str(path)!r}; name a file ending in .html.")
        return page


def _runs(scope: Scope, *ids: str, brief: bool = False) -> list[Json]:
    runs = whole_runs(scope.whole, scope.among(ids_table(set(ids))), brief)
    for id_ in set(ids) - runs.keys():
        check_id(scope.whole, id_)
    return [runs[id_] for id_ in ids]
