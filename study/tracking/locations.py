"""Where a store's files are.

MLflow records an absolute path for each experiment, and has no way to change it. By default that
is `mlruns/NAME` in the folder of whoever created the experiment. For a SQLite store, regstudy takes
any such path to mean the `mlruns/NAME` beside the database, so that the two can move together.
"""

import re
from pathlib import Path
from urllib.parse import unquote, urlparse
from urllib.request import url2pathname

from study.digests import digest

# An experiment's folder, or within it the folder of a run or of a logged model.
_IN_MLRUNS = re.compile(r"/(mlruns/[^/]+(?:/(?:[0-9a-f]{32}|models/m-[0-9a-f]{32})/artifacts)?)$")


def new_location(folder: Path, experiment_name: str) -> str:
    """A URI, because MLflow would read the `%41` in a plain path as `A`."""
    return (folder / "mlruns" / f"regstudy-{digest([experiment_name])[:8]}").as_uri()


def is_default(location: str) -> bool:
    """False for a location that someone chose, such as a bucket or a shared disk."""
    return as_path(location) is not None and _IN_MLRUNS.search(location) is not None


def as_path(location: str) -> Path | None:
    """The folder that MLflow takes a recorded location to mean. None if it is not local."""
    if location.startswith("file:"):
        return Path(url2pathname(urlparse(location).path))
    return Path(unquote(location)) if Path(location).is_absolute() else None


def folder_to_write(database: Path | None, location: str) -> Path | None:
    """`database` is the store's SQLite file, if it has one. None if the location is not local."""
    if database and as_path(location) and (found := _IN_MLRUNS.search(location)):
        return database.parent / unquote(found[1])
    return as_path(location)


def folder_to_read(database: Path | None, location: str) -> Path | None:
    """Files that are not beside the database may still be where MLflow recorded them."""
    beside, recorded = folder_to_write(database, location), as_path(location)
    return recorded if beside and recorded and not beside.exists() and recorded.exists() else beside


def mlflow_finds(folder: Path, location: str) -> bool:
    """Whether MLflow's own UI and loader arrive at this folder from the recorded location."""
    recorded = as_path(location)
    return recorded is not None and recorded.resolve() == folder.resolve()


def sqlite_file(uri: str) -> Path | None:
    name = uri.removeprefix("sqlite:///")
    return None if name == uri else Path(unquote(name.partition("?")[0])).resolve()
