"""Gives a SQLite store a write-ahead log while a study writes to it, which makes commits cheaper.

A write-ahead log is unsafe on a network drive, cannot be read in a read-only folder, and is lost if
only the database is copied. So it is used on a local disk alone, and only until the study ends. A
store that regstudy did not create is left as it is.
"""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil

_APPLICATION_ID = int.from_bytes(b"regs")  # SQLite's place for the name of a file's maker
_LOCAL_FILE_SYSTEMS = {"apfs", "btrfs", "ext3", "ext4", "f2fs", "xfs", "zfs"}


def _pragma(database: Path, text: str) -> object:
    """The pragma's answer. None if another connection or a read-only file prevents it."""
    uri = f"{database.as_uri()}?mode=rw"
    with suppress(sqlite3.Error), closing(sqlite3.connect(uri, 0.2, uri=True)) as connection:
        return next(iter(connection.execute(f"PRAGMA {text}").fetchone() or ()), None)
    return None


def mark_as_ours(database: Path) -> None:
    _pragma(database, f"application_id = {_APPLICATION_ID}")


def _is_ours(database: Path) -> bool:
    return _pragma(database, "application_id") == _APPLICATION_ID


def _is_on_local_disk(database: Path) -> bool:
    path, mounts = database.resolve(), psutil.disk_partitions(all=True)
    holding = [mount for mount in mounts if path.is_relative_to(mount.mountpoint)]
    innermost = max(holding[::-1], key=lambda mount: len(mount.mountpoint), default=None)
    return innermost is not None and innermost.fstype in _LOCAL_FILE_SYSTEMS


def begin(database: Path) -> None:
    if _is_ours(database) and _is_on_local_disk(database):
        _pragma(database, "journal_mode = WAL")


def commit_without_waiting(connection: sqlite3.Connection) -> None:
    """Spares a connection to such a log the wait for the disk at each commit.

    That cannot corrupt the store. A power cut may undo the last commits, which a resume repeats.
    """
    with suppress(sqlite3.Error):
        found = connection.execute("SELECT * FROM pragma_application_id, pragma_journal_mode")
        if found.fetchall() == [(_APPLICATION_ID, "wal")]:
            connection.execute("PRAGMA synchronous = NORMAL")


def end(database: Path) -> None:
    """Moves all that the log holds into the database, and removes the log.

    If another process has the store open, the log stays in use until a later call.
    """
    if _is_ours(database) and _pragma(database, "journal_mode") == "wal":
        _pragma(database, "wal_checkpoint(TRUNCATE)")
        _pragma(database, "journal_mode = DELETE")
