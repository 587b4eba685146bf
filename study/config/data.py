"""The `data` section of an experiment."""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

TaskName = str  # a key of `study.tasks.TASKS`


def _listed(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return [value] if isinstance(value, int | float) else value


# A list may also be written `a,b`, and a list of one without brackets.
Listed = BeforeValidator(_listed)
Names = Annotated[tuple[str, ...], Listed]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


class SyntheticData(Section):
    """x ~ N(0, Σ) with Σᵢⱼ = correlation^|i − j|, and y = intercept + f(x) + noise."""

    kind: Literal["synthetic"] = "synthetic"
    train_rows: int = Field(20, ge=2, le=1_000_000)
    held_out_rows: int = Field(100, ge=1, le=1_000_000)
    features: int = Field(200, ge=1, le=100_000)
    noise: float = Field(0.01, ge=0, le=1e6)
    weight: float = Field(0.01, ge=-1e6, le=1e6)
    intercept: float = Field(0.05, ge=-1e6, le=1e6)
    nonzero: int | None = Field(None, ge=0)
    correlation: float = Field(0, gt=-1, lt=1)
    signal: Literal["linear", "nonlinear"] = "linear"

    task: ClassVar[None] = None
    unpenalized: ClassVar[Names] = ()


class TableData(Section):
    """Fixed rows: a file, a data set that scikit-learn bundles, or what Python passed in."""

    kind: Literal["table"] = "table"
    path: str | None = None
    factory: str | None = None
    live: bool = False  # a Dataset is read in each epoch; `defaults.py` turns it on
    bundled: Literal["diabetes", "digits"] | None = None
    target: str | None = None
    task: TaskName | None = None
    drop: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    unpenalized: Names = ()
    missing: Names = ()
    not_missing: Names = ()
    missing_indicators: bool = True
    group: str | None = None
    time: str | None = None
    independent: bool = False
    validation: str | None = None
    test: str | None = None
    train_rows: int | None = Field(None, ge=2)
    folds: int = Field(5, ge=2, le=100)
    sheet: str | None = None
    header: bool | None = None
    skip_rows: int | None = Field(None, ge=0)
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8-sig"
