"""Token counts in every spelling, with cached tokens inside input and reasoning inside output."""

from typing import Any

from agentlab.loaders.model import Row
from agentlab.loaders.records import flattened
from agentlab.loaders.values import count, lookup

# Anthropic's and Bedrock's names, whose input count leaves the cache out.
_READ_APART = "cache_read_input_tokens cacheReadInputTokens"
_WRITTEN_APART = "cache_creation_input_tokens cacheWriteInputTokens"
_APART = {*_READ_APART.split(), *_WRITTEN_APART.split()}
#: The names of each argument of `set_tokens`.
_SPELLINGS = (
    "input_tokens prompt_tokens input inputTokens promptTokens prompt_token_count promptTokenCount",
    "output_tokens completion_tokens output outputTokens completionTokens "
    "candidates_token_count candidatesTokenCount",
    "prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens cached_tokens "
    "input_token_details.cache_read prompt_token_details.cache_read cached_input_tokens "
    "cachedInputTokens prompt_cache_hit_tokens cache_read_tokens cached_content_token_count "
    "cachedContentTokenCount input_cached_tokens input_cache_read prompt_details.cache_read "
    + _READ_APART,
    "input_token_details.cache_creation prompt_token_details.cache_creation cache_write_tokens "
    "input_tokens_details.cache_write_tokens cache_write_input_tokens input_cache_creation "
    "prompt_details.cache_write " + _WRITTEN_APART,
    "completion_tokens_details.reasoning_tokens output_tokens_details.reasoning_tokens "
    "output_token_details.reasoning completion_token_details.reasoning reasoning_tokens "
    "reasoningTokens thoughts_token_count thoughtsTokenCount output_reasoning "
    "output_reasoning_tokens completion_details.reasoning",
    "total_tokens totalTokens total_token_count totalTokenCount",
)
_SLOTS = lookup(dict(enumerate(_SPELLINGS)))


def set_tokens(
    row: Row, given: Any, made: Any, read: Any, written: Any, reasoning: Any, total: Any
) -> None:
    """Set a row's counts, adding back the parts that the figures show were left out."""
    given, made = count(given), count(made)
    if not (given or made or count(read) or count(written)):
        return  # zeros stand for a call that failed, or whose stream carried no usage
    if not (read is written is reasoning is None):
        row.cached_tokens, row.cache_write_tokens = count(read), count(written)
        row.reasoning_tokens = thought = count(reasoning)
        cache = (row.cached_tokens or 0) + (row.cache_write_tokens or 0)
        missing = (count(total) or 0) - (given or 0) - (made or 0)
        if given is not None and (cache > given or cache == missing):
            given += cache
        elif made is not None and thought and (thought > made or thought == missing):
            made += thought
    row.input_tokens, row.output_tokens = given, made


def read_usage(row: Row, usage: Any) -> None:
    """Fill the counts that a row lacks from a provider's or a framework's usage object."""
    if type(usage) is not dict:
        return
    flat = dict(flattened(usage))
    figures: list[int | None] = [None] * len(_SPELLINGS)
    for name, value in flat.items():
        if (slot := _SLOTS.get(name)) is not None and not figures[slot] and value is not None:
            figures[slot] = count(value)
    given, made, read, written, thought, total = figures
    cache = (read or 0) + (written or 0)
    if given is not None and "input" in flat:
        # Langfuse's buckets are apart by design.
        given += cache + _buckets(flat, "input_", known=False)
        made = None if made is None else made + _buckets(flat, "output_", known=True)
        total = None
    elif total is None and "prompt_tokens" not in flat and not _APART.isdisjoint(flat):
        total = (given or 0) + (made or 0) + cache
    if row.input_tokens in (None, given) and (given, made) != (None, None):
        # The object knows at least as much as counts that were copied from it.
        read = row.cached_tokens if read is None else read
        written = row.cache_write_tokens if written is None else written
        thought = row.reasoning_tokens if thought is None else thought
        set_tokens(row, given, row.output_tokens or made, read, written, thought, total)


def _buckets(flat: dict[str, Any], prefix: str, *, known: bool) -> int:
    """Add up the buckets under a prefix, with or without those that have a column."""
    names = (name for name in flat if name.startswith(prefix) and name != f"{prefix}tokens")
    wanted = (name for name in names if "cost" not in name and (known or name not in _SLOTS))
    return sum(count(flat[name]) or 0 for name in wanted)
