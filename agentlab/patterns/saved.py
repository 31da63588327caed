"""The patterns that a workspace keeps, one set for each recipe.

Members are stored by their first row's number, and generated names are stored with the cache. So
what outlives an erasure holds no word and no id of any trace.
"""

import hashlib
from collections.abc import Callable
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from agentlab import judge
from agentlab.features.encoder import encoder_identity
from agentlab.judge.assessment import assessment_key
from agentlab.patterns.embedded import model_of
from agentlab.patterns.fitting import fit_patterns
from agentlab.patterns.model import Basis, Fit, History, Words
from agentlab.patterns.recipe import Recipe
from agentlab.store.cache import Tables
from agentlab.store.engine import query
from agentlab.store.files import replace_file, replace_table
from agentlab.store.scope import Scope


def workspace_patterns(
    scope: Scope, recipe: Recipe | None = None, refit: bool | None = None
) -> Fit:
    """Bring a recipe's saved patterns up to date; by default, those that are active."""
    scope, recipe = scope.whole, recipe or active_recipe(scope)
    with scope.snapshot.store.alone("patterns"):
        fit, now = _read(scope, recipe), _basis(scope, recipe)
        if fit is None:
            fit = fit_patterns(scope, recipe)
        else:
            then = fit.history.basis
            if then == now and all(fit.words.values()) and not refit:
                return fit
            if refit is False:  # not saved, so that these traces can still form new patterns
                return fit_patterns(scope, recipe, fit, refit)
            # The same traces may have come to mean something else.
            changed = then.settings != now.settings or (then.data == now.data and then != now)
            fit = fit_patterns(scope, recipe, fit, True if changed else refit)
            if then.data > now.data:  # a newer fit is already saved
                return fit
        save(scope, fit)
        return fit


def change(scope: Scope, recipe: Recipe, edit: Callable[[Fit], object]) -> Fit:
    """Edit the saved patterns as they are now, so that no one else's edit is lost."""
    with scope.snapshot.store.alone("patterns"):
        fit = workspace_patterns(scope, recipe)
        edit(fit)
        save(scope.whole, fit)
        return fit


def adopt(scope: Scope, fit: Fit) -> None:
    """Save a selection's patterns as the workspace's, with all other traces joined to them."""
    recipe = fit.history.recipe
    with scope.snapshot.store.alone("patterns"):
        fit = fit_patterns(scope.whole, recipe, fit, refit=False)
        fit.history.fitted_on = fit.members.num_rows
        save(scope.whole, fit)
    activate(scope, recipe)


def active_recipe(scope: Scope) -> Recipe:
    """Return the recipe of the patterns that reports and SQL use."""
    file = scope.snapshot.store.patterns / "active.json"
    return msgspec.json.decode(file.read_bytes(), type=Recipe) if file.exists() else Recipe()


def activate(scope: Scope, recipe: Recipe) -> None:
    """Make reports and SQL use a recipe, if it is one of behaviour."""
    store = scope.snapshot.store
    if recipe.by == "behaviour" and recipe != active_recipe(scope):
        with store.writing():
            replace_file(store.patterns / "active.json", msgspec.json.encode(recipe))


def save(scope: Scope, fit: Fit) -> None:
    """Store patterns of the whole workspace."""
    history, store = fit.history, scope.snapshot.store
    history.basis = _basis(scope, history.recipe)
    members_file, words_file = _files(scope, history.recipe)
    with store.writing():
        if store.state()["erasures"] == history.basis.data[0]:
            write_table(members_file, fit.members.drop_columns("trace_id"), history)
            replace_file(words_file, msgspec.json.encode(fit.words))


def write_table(path: Path, table: pa.Table, note: object = None) -> None:
    """Replace a Parquet file, with a note in its metadata."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    replace_table(path, table.replace_schema_metadata({"note": msgspec.json.encode(note)}))


def _read(scope: Scope, recipe: Recipe) -> Fit | None:
    members_file, words_file = _files(scope, recipe)
    if not members_file.exists():
        return None
    stored = pq.ParquetFile(members_file).read()
    members = scope.query(
        "select trace_id, stored.* from stored join located using (first_seq) order by first_seq",
        stored=stored,
    )
    words: Words = {"fine": {}, "broad": {}}
    if "host" not in members.column_names:  # saved before 0.4; no words means a new fit
        members = members.add_column(3, "host", members["cell"])
    elif words_file.exists():
        words = msgspec.json.decode(words_file.read_bytes(), type=Words)
    return Fit(msgspec.json.decode(stored.schema.metadata[b"note"], type=History), members, words)


def _files(scope: Scope, recipe: Recipe) -> tuple[Path, Path]:
    """Other roles or another encoder call for other names."""
    snapshot = scope.snapshot
    return (
        snapshot.store.patterns / f"{recipe.key}.parquet",
        snapshot.cache.path / f"names-{recipe.key}-{_settings(scope, recipe)}.json",
    )


def _settings(scope: Scope, recipe: Recipe) -> str:
    settings = scope.snapshot.settings
    spelled = repr((encoder_identity(settings.encoder), sorted(settings.tool_roles.items())))
    spelled += model_of(scope).identity if recipe.by == "model" else ""
    return hashlib.sha256(spelled.encode()).hexdigest()[:12]


def _basis(scope: Scope, recipe: Recipe) -> Basis:
    def compute() -> Tables:
        sql = (
            "select coalesce(bit_xor(md5_number(trace_id || code)), 0)::text as digest "
            "from (select distinct trace_id, code from found where decisive)"
        )
        return {"problems": query(sql, found=judge.findings(scope.whole))}

    snapshot = scope.snapshot
    problems = snapshot.cached("problems", assessment_key(scope), compute)["problems"]
    data = (snapshot.cache.erasures, snapshot.versions["spans"].last_seq)
    return Basis(data, _settings(scope, recipe), problems[0][0].as_py())
