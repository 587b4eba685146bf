"""Closes the database connections that MLflow would keep open until the process ends."""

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
    if connection.engine.url in _urls:
        _engines.add(connection.engine)


def close_all() -> None:
    """Only idle connections are closed. An engine that is used again connects again."""
    while _engines:
        _engines.pop().dispose()
    while _files:
        write_ahead.end(_files.pop())
