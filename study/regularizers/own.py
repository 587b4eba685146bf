"""The user's own arms, which `regularizers.NAME` declares."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from study.regularizers.base import Regularizer, Strength
from study.regularizers.lines import Lines


def own_arm(
    strength: Strength, has_penalty: bool, penalty: Callable[[Any], Any] | None
) -> Regularizer:
    """Only training needs the function `penalty`, so a study opens without the user's code."""
    name = strength.name
    arm = Regularizer(name.replace("_", " "), (strength,))
    if not has_penalty:
        return replace(arm, in_module=(name,))

    def term(module: Any, setting: dict[str, float]) -> Any:
        assert penalty is not None
        return setting[name] * penalty(module)

    line = f"loss = loss + {{{name}}} * {name}_penalty(model)"
    return replace(arm, penalty=term, lines=Lines(penalty=line))
