"""The cost of model calls, from genai-prices' list prices and the user's own."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import pyarrow as pa

from agentlab.settings import Price
from agentlab.store.engine import query
from agentlab.store.layout import USAGE

_RATES = ("input", "cached", "written", "output", "request")
_TARIFFS = pa.schema(
    [
        ("model", pa.string()),
        ("provider", pa.string()),
        ("slot", pa.timestamp("us", tz="UTC")),
        ("own", pa.bool_()),
        ("above", pa.int64()),
        *((rate, pa.float64()) for rate in _RATES),
    ]
)
# Prices change by the day and, for some providers, on the half hour. A call with no time gets
# the newest price.
_CALLS = """
    select *, coalesce(time_bucket(interval 30 minute, start_time), '2100-01-01') as slot
    from (select * replace (coalesce(provider, '') as provider) from steps)
"""


def costs(steps: pa.Table, overrides: Mapping[str, Price]) -> pa.ChunkedArray:
    """Price each step, in order: by the user's price, as recorded, or by the list price."""
    steps = steps.select(["model", "provider", "start_time", *USAGE])
    steps = steps.append_column("n", pa.arange(0, steps.num_rows))
    if steps["input_tokens"].null_count == steps.num_rows:
        return steps["cost"]
    used = query(
        f"select distinct model, provider, slot from ({_CALLS}) "
        "where model is not null and input_tokens is not null",
        steps=steps,
    )
    tariffs = [call | tier for call in used.to_pylist() for tier in _tiers(overrides, **call)]
    return query(
        f"""
        with calls as (
            select *, coalesce(cached_tokens, 0) as hits, coalesce(cache_write_tokens, 0) as writes
            from ({_CALLS})
        ), priced as (
            select n, cost, own, request + (
                greatest(input_tokens - hits - writes, 0) * input + hits * cached
                + writes * written + coalesce(output_tokens, 0) * output) / 1e6 as reckoned
            from calls c asof left join tariffs t on c.model = t.model
                and c.provider = t.provider and c.slot = t.slot and c.input_tokens > t.above
        )
        select if(own, reckoned, coalesce(cost, reckoned)) as cost from priced order by n
        """,
        steps=steps,
        tariffs=pa.Table.from_pylist(tariffs, _TARIFFS),
    )["cost"]


def _tiers(
    overrides: Mapping[str, Price], model: str, provider: str, slot: datetime
) -> Iterator[dict[str, Any]]:
    """Yield the rates that apply above each size of prompt, or nothing for an unpriced model."""
    listed = _listed(model, provider)
    if own := overrides.get(model) or (listed and overrides.get(listed.id)):
        cached = own.input if own.cached is None else own.cached
        rates = (own.input, cached, own.input, own.output, 0.0)
        yield {"own": True, "above": -1, **dict(zip(_RATES, rates, strict=True))}
    elif listed:
        price = listed.get_prices(slot.astimezone(UTC))
        per_million = [
            price.input_mtok,
            price.input_mtok if price.cache_read_mtok is None else price.cache_read_mtok,
            price.input_mtok if price.cache_write_mtok is None else price.cache_write_mtok,
            price.output_mtok,
        ]
        starts = {tier.start for rate in per_million for tier in getattr(rate, "tiers", ())}
        for above in (-1, *starts):
            each = [*(_at(rate, above) for rate in per_million), _at(price.requests_kcount) / 1000]
            yield {"own": False, "above": above, **dict(zip(_RATES, each, strict=True))}


def _at(rate: Any, above: int = -1) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
    return float(reached[-1] if reached else getattr(rate, "base", rate) or 0)


@lru_cache(maxsize=1024)
def _listed(model: str, provider: str) -> Any:
    from genai_prices import Usage, calc_price

    # A gateway may record its own name as the provider, or put the real one before the model.
    prefix, _, bare = model.rpartition("/")
    for name, seller in ((model, provider), (bare, prefix), (model, "")):
        try:
            return calc_price(Usage(), name, provider_id=seller or None).model
        except LookupError:
            continue
    return None
