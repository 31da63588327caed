"""From a URL to a table on a server, with the password kept out of every message."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote

import pyarrow as pa

from agentlab.errors import AgentlabError

# Unlike urlsplit, this never takes part of a password with a raw @, / or # in it for the host.
_URL = re.compile(
    r"clickhouse(?P<tls>s|\+https)?(?:\+http)?://(?:(?P<user>[^:]*)(?::(?P<password>.*))?@)?"
    r"(?P<host>[\w.-]+|\[[\da-f:]+\])(?::(?P<port>\d+))?(?:/(?P<database>[^/?]*))?"
    r"(?:\?(?P<options>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_OPTIONS = {"table", "start", "end", "secure", "ca_cert"}
_BAD_URL = (
    "The ClickHouse URL must be clickhouse://user:password@host:8123/database, perhaps with the "
    f"options {', '.join(sorted(_OPTIONS))}. It is not shown, since it may hold a password."
)


def is_clickhouse(source: Any) -> bool:
    """Tell a ClickHouse URL, or a clickhouse-connect client, from other sources."""
    if isinstance(source, str):
        return re.match(r"(?i)\s*clickhouse[\w+]*://", source) is not None
    return hasattr(type(source), "query_arrow_stream")


class Table:
    """A table of spans. ``name`` is safe to show and to store."""

    def __init__(self, server: str, options: dict[str, str], password: str = "") -> None:
        self.client: Any = None
        self.options, self._password = options, password
        self._table = options.get("table", "otel_traces")
        self.name = f"{server}?table={self._table}"

    def query(self, sql: str) -> Iterator[pa.RecordBatch]:
        """Stream the result of a query, in which ``{table}`` stands for this table."""
        quoted = "`{}`".format(re.sub(r"[`\\]", r"\\\g<0>", self._table))
        sql = sql.replace("{table}", quoted)
        with self.explained(), self.client.query_arrow_stream(sql, use_strings=True) as stream:
            yield from stream

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Put any failure of the driver into one sentence."""
        try:
            yield
        except Exception as error:
            cause = str(error).replace(self._password, "***") if self._password else str(error)
            raise AgentlabError(
                f"Cannot read {self.name} ({' '.join(cause.split())[:500]}). Check the server's "
                "HTTP port, the user and the table, and load again to go on from here."
            ) from None


@contextmanager
def opened(source: Any) -> Iterator[Table]:
    """Connect by a URL, or borrow a client."""
    if not isinstance(source, str):
        table = Table(f"{re.sub('//.*@', '//', source.uri)}/{source.database or ''}", {})
        table.client = source
        yield table
        return
    try:
        import clickhouse_connect
    except ImportError:
        raise AgentlabError("To read ClickHouse, install agentlab-workbench[clickhouse].") from None
    table, arguments = _parsed(source.strip())
    with table.explained():
        table.client = clickhouse_connect.get_client(**arguments)
    try:
        yield table
    finally:
        table.client.close()


def _parsed(text: str) -> tuple[Table, dict[str, Any]]:
    url = _URL.fullmatch(text)
    # A plus in a time is its zone, and not a space.
    options = dict(parse_qsl(((url and url["options"]) or "").replace("+", "%2B")))
    if not url or options.keys() - _OPTIONS or re.search(r"(?i)[?&]password=", text):
        raise AgentlabError(_BAD_URL)
    password = unquote(url["password"] or "") or os.environ.get("CLICKHOUSE_PASSWORD", "")
    server = text[url.start("host") : url.end("port" if url["port"] else "host")]
    arguments = {
        "host": url["host"],
        "port": int(url["port"] or 0) or None,
        "username": unquote(url["user"] or "") or None,
        "password": password,
        "database": unquote(url["database"] or "") or None,
        "secure": bool(url["tls"]) or options.get("secure", "").lower() in ("true", "1"),
        "ca_cert": options.get("ca_cert"),
    }
    return Table(f"clickhouse://{server}/{url['database'] or ''}", options, password), arguments
