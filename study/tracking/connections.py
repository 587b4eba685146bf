"""Sets up MLflow's database connections, and closes them, which MLflow would never do."""

import sqlite3
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, event, make_url

from study.tracking import write_ahead

_urls: set[URL] = set()
_engines: set[Engine] = set()
_files: set[Path] = set()


def watch(uri: str, file: Path | None = None) -> None:
    """Notes the engines that connect to this database, since MLflow does not hand its own out."""
    _urls.add(make_url(uri))
    if file:
        _files.add(file)
    if not event.contains(Engine, "engine_connect", _note):
        event.listen(Engine, "engine_connect", _note)


def _note(connection: Connection) -> None:
    if connection.engine.url not in _urls:
        return
    _engines.add(connection.engine)
    own = connection.connection.dbapi_connection
    if isinstance(own, sqlite3.Connection) and not connection.info.get("is_set_up"):
        connection.info["is_set_up"] = True
        write_ahead.commit_without_waiting(own)


def close_idle() -> None:
    """An engine that is used again connects again."""
    while _engines:
        _engines.pop().dispose()


def close_all() -> None:
    close_idle()
    while _files:
        write_ahead.end(_files.pop())
