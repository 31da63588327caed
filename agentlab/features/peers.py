"""Which runs had the same request, and which a similar one."""

import pyarrow as pa

from agentlab.features.encoder import encoder_identity
from agentlab.store.cache import Tables
from agentlab.store.scope import Scope


def peer_groups(scope: Scope) -> pa.Table:
    """Return ``trace_id`` and ``peer_group``, which runs of the same request share."""
    return scope.restrict(peer_tables(scope)["groups"]).select(["trace_id", "peer_group"])


def peers_key(scope: Scope) -> object:
    """Return what peers depend on, apart from the traces."""
    return encoder_identity(scope.snapshot.settings.encoder)


def peer_tables(scope: Scope) -> dict[str, pa.Table]:
    """Return the workspace's ``groups``."""

    def compute() -> Tables:
        return {
            "groups": scope.whole.query(
                "select trace_id, dense_rank() over (order by first) - 1 as peer_group from ("
                "select trace_id, min(trace_id) over (partition by coalesce(request, trace_id)) "
                "as first from traces) order by trace_id"
            )
        }

    return scope.snapshot.cached("peers", peers_key(scope), compute)
