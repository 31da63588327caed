"""The table that the OpenTelemetry Collector's ClickHouse exporter writes."""

from agentlab.loaders.clickhouse.connection import is_clickhouse, opened
from agentlab.loaders.clickhouse.reading import Minutes, read

__all__ = ["Minutes", "is_clickhouse", "opened", "read"]
