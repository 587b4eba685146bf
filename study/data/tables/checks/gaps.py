"""The notes that tell the user about a table's missing cells."""

from collections.abc import Mapping

import pandas as pd

from study.data.tables import naming

# pandas reads these as missing in a CSV, and so does MLflow's server. Here they are categories.
_MISSING_TO_PANDAS = {"None", "#NA", "#N/A N/A", "-NaN", "-nan"}


def gap_notes(gaps: Mapping[str, int], indicators: bool) -> list[str]:
    """`gaps` counts the missing cells of each feature that has any."""
    if not gaps:
        return []
    columns = [f"'{name}' ({gaps[name]:,})" for name in sorted(gaps, key=lambda n: -gaps[n])]
    treatment = (
        "Each such column gets an indicator for missing; data.missing_indicators=false turns that "
        "off."
        if indicators
        else "They take the training mean."
    )
    return [f"{sum(gaps.values()):,} missing cell(s), in {naming.listing(columns)}. {treatment}"]


def blank_levels(
    features: pd.DataFrame, gaps: Mapping[str, int]
) -> tuple[dict[str, str], list[str]]:
    """Finds the levels, such as "None", that pandas would read from a CSV as missing cells.

    If a column has one such level and no missing cells, the logged model can read a missing cell
    as that level. Returns the level of each such column, and a note for each ambiguous column.
    """
    levels, notes = {}, []
    for name, column in features.select_dtypes("category").items():
        words = sorted(_MISSING_TO_PANDAS.intersection(column.cat.categories))
        if len(words) == 1 and name not in gaps:
            levels[name] = words[0]
        elif words:
            notes.append(
                f"pandas cannot tell the level '{words[0]}' of '{name}' from the missing cells "
                "of a CSV. Send the served model JSON, or read with keep_default_na=False."
            )
    return levels, notes
