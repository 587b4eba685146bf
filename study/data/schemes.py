"""The ways in which winners are confirmed, by the name that `confirm.scheme` gives them."""

from dataclasses import dataclass

from study.config.experiment import SchemeName


@dataclass(frozen=True)
class Scheme:
    method: str  # the report's text, which fills in {replicates}, {train}, {test} and {origin}
    replicate: str  # what one replicate is called
    repeats_search: bool = False  # the whole search runs again inside each replicate
    shares_rows: bool = False  # the replicates differ in their seeds alone


SCHEMES: dict[SchemeName, Scheme] = {
    "fresh": Scheme(
        "Each winner is trained anew on {replicates} of {train}, and scored on {test} for each. "
        "All arms see the same draws.",
        "fresh draw",
    ),
    "test_set": Scheme(
        "Each winner is refitted on {train}, in {replicates}, and scored on {test} {origin}. "
        "Intervals allow for the choice of test rows as well as for seeds.",
        "replicate",
        shares_rows=True,
    ),
    "nested": Scheme(
        "The search is run again inside each of {replicates} of about {train}, and its winner is "
        "scored on the fold's {test}. Intervals allow for the overlap of the folds. The settings "
        "shown come from the search on all rows.",
        "outer fold",
        repeats_search=True,
    ),
}
