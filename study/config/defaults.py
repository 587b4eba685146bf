"""Defaults that follow from the kind of data, model and optimizer.

A default of None is settled later, from the data itself (`study.run.resolve`).
"""

from collections.abc import Mapping
from typing import Any

from study.optimizers import OWN_LOOP

TABLE = {
    "data": {"live": True},
    "model": {"init_std": 0},
    "training": {"batch_size": None, "schedule": "cosine"},
    "search": {"replicates": None},
    "confirm": {"replicates": None, "scheme": None},
}
LINEAR_ON_TABLE = {"training": {"optimizer": "exact"}, "search": {"arms": ["none", "l2", "l1"]}}
NETWORK = {
    "model": {"init_std": None},
    "training": {"optimizer": "adamw", "batch_size": None, "epochs": 50},
    "search": {"trials": 32},
}
CUSTOM = {
    "training": {"epochs": 20, "schedule": "constant"},
    "search": {"trials": 16, "round_size": 4, "replicates": 1, "sampler": "guided"},
    "confirm": {"replicates": 5},
}
LOOP = {"training": {"optimizer": OWN_LOOP}}
# With no learning rate to tune, an even sweep of the strength beats a model-based search.
EXACT = {"training": {"dtype": "float64"}, "search": {"sampler": "qmc"}}


def merged(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Nested mappings laid over one another. Later values win."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if isinstance(value, Mapping):
                below = result.get(key)
                value = merged(below if isinstance(below, dict) else {}, value)
            result[key] = value
    return result


def lookup(settings: Any, key: str) -> Any:
    """The value at a dotted key, or None."""
    for part in key.split("."):
        settings = settings.get(part) if isinstance(settings, Mapping) else None
    return settings


def with_defaults(given: Mapping[str, Any]) -> dict[str, Any]:
    names_rows = any(lookup(given, f"data.{key}") for key in ("path", "bundled", "factory"))
    data = lookup(given, "data.kind") or ("table" if names_rows else "synthetic")
    has_loop = lookup(given, "training.loop")
    is_custom = has_loop or lookup(given, "model.factory")
    model = lookup(given, "model.kind") or ("custom" if is_custom else "linear")
    layers: list[Mapping[str, Any]] = [{"data": {"kind": data}, "model": {"kind": model}}]
    if data == "table":
        layers += [TABLE, LINEAR_ON_TABLE] if model == "linear" else [TABLE]
    if model != "linear":
        layers += [NETWORK, CUSTOM] if model == "custom" else [NETWORK]
    if has_loop:
        layers.append(LOOP)
    if isinstance(own := given.get("regularizers"), Mapping) and own:
        layers.append({"search": {"arms": ["none", "l2", *own]}})
        if lookup(merged(*layers), "training.optimizer") == "exact":  # they have no exact form
            layers.append({"training": {"optimizer": "sgd"}})
    if lookup(merged(*layers, given), "training.optimizer") == "exact":
        layers.append(EXACT)
    return merged(*layers, given)
