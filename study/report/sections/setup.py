"""The line under the question: which model, trained how, on which data."""

from pathlib import PurePath

from study.config.data import SyntheticData
from study.engine.fitters import fitter_for
from study.records import Comparison, Record
from study.report.wording import capital, count, label, listing, number, swept
from study.training.models import model_for


def sentence(record: Record) -> str:
    main, vary = record.main, record.experiment.vary
    size = count(main.design.parameters, "parameter")
    model = model_for(main.experiment).describe(size, main.design.classes)
    text = capital(f"{model}, {fitter_for(main.experiment).description}, on {_data(record)}.")
    if vary:
        text += (
            f" That is the case {vary.setting} = {swept(main.value)}, one of "
            f"{len(record.comparisons)} in a sweep."
        )
    return f"{text} {_other_names(main)}".strip()


def _other_names(comparison: Comparison) -> str:
    """A linear model's arms have other names in statistics, which a question may use."""
    if len(comparison.arms) < 2 or not model_for(comparison.experiment).has_coefficients:
        return ""
    known = [
        f"{label(comparison, arm)} is {name}"
        for arm, name in (("l2", "ridge"), ("l1", "the lasso"))
        if arm in comparison.arms and arm not in comparison.experiment.regularizers
    ]
    return f"For such a model, {listing(known)}." if known else ""


def _data(record: Record) -> str:
    data, description = record.main.experiment.data, record.description
    if isinstance(data, SyntheticData):
        return (
            f"{count(data.train_rows, 'synthetic row')} with {count(data.features, 'feature')} "
            f"and noise {number(data.noise)}"
        )
    source = PurePath(data.path).name if data.path else f"the {data.bundled or 'given'} data"
    assert description is not None
    return f"{count(description.rows_used, 'row')} of {source}, to predict “{description.target}”"
