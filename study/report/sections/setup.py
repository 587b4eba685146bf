"""The line under the question: which model, trained how, on which data."""

from pathlib import PurePath

from study.config.data import SyntheticData
from study.records import Comparison, Record
from study.report.wording import capital, count, number, swept

OPTIMIZERS = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW"}


def sentence(record: Record) -> str:
    main, vary = record.main, record.experiment.vary
    text = capital(f"{_model(main)}, {_training(main)}, on {_data(record)}.")
    if vary:
        text += (
            f" That is the case {vary.setting} = {swept(main.value)}, one of "
            f"{len(record.comparisons)} in a sweep."
        )
    return text


def _model(comparison: Comparison) -> str:
    model, design = comparison.experiment.model, comparison.design
    size = count(design.parameters, "parameter")
    if model.kind == "linear":
        return f"a {'logistic' if design.classes else 'linear'} model with {size}"
    if model.kind == "mlp":
        return f"a network with {count(len(model.widths), 'hidden layer')} and {size}"
    return f"a custom model with {size}"


def _training(comparison: Comparison) -> str:
    training = comparison.experiment.training
    if training.exact:
        return "solved to convergence"
    return f"trained by {OPTIMIZERS[training.optimizer]} for {count(training.epochs, 'epoch')}"


def _data(record: Record) -> str:
    data, description = record.main.experiment.data, record.description
    if isinstance(data, SyntheticData):
        return (
            f"{count(data.train_rows, 'synthetic row')} with {count(data.features, 'feature')} "
            f"and noise {number(data.noise)}"
        )
    source = PurePath(data.path).name if data.path else f"the {data.bundled or 'given'} data"
    if description is None:
        return source
    return f"{count(description.rows_used, 'row')} of {source}, to predict “{description.target}”"
