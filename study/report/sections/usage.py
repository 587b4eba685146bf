"""How to use a winner: code to paste, its penalty as a constraint, and a stronger setting."""

from collections.abc import Iterator

from study.engine.fitters import fitter_for
from study.engine.fitters.lines import sklearn_lines
from study.records import Comparison, Record, Trial
from study.records.measure import Measure
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Code, Fold, Paragraph, TableBlock
from study.report.findings.edges import trial, winner_norms
from study.report.sections.cells import arm_cell
from study.report.wording import label, listing, measured, number, setting, title
from study.training.models import model_for


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    yield from _translated(main, main.recommended)
    yield Paragraph(" ".join(_conventions(record)), tone="small")
    others = [name for name in main.arms if name not in (CONTROL, main.recommended)]
    if others:
        inner = [block for name in others for block in _translated(main, name)]
        yield Fold("The same for the other arms", inner)
    yield from _cautious(main)
    if record.model_uri:
        yield Paragraph(
            f"To load the logged model, which was fitted with {label(main, main.recommended)}:"
        )
        yield Code(loading_lines(record))


def loading_lines(record: Record) -> str:
    uri = record.model_files or record.model_uri
    server = f"mlflow.set_tracking_uri({record.tracking_uri!r})\n" if record.tracking_uri else ""
    # MLflow cannot load a model in place from a folder with a percent sign in its name.
    copy = ", dst_path=tempfile.mkdtemp()" if "%25" in uri else ""
    imports = "import tempfile\n" if copy else ""
    return f"{imports}{server}model = mlflow.pyfunc.load_model({uri!r}{copy})"


def _translated(comparison: Comparison, name: str) -> Iterator[Block]:
    experiment, params = comparison.experiment, comparison.arms[name].score.params
    regularizer = experiment.regularizer(name)
    lines = fitter_for(experiment).torch_lines(comparison.design, regularizer, params)
    lead = f"{title(comparison, name)}{f', {setting(params)}' * bool(params)}."
    yield Paragraph(f"{_reading(comparison, name)}{' In torch:' if lines else ''}".strip(), lead)
    if lines:
        yield Code(lines)
    linear = model_for(experiment).has_coefficients and comparison.task.solvable
    if linear and (line := sklearn_lines(experiment, comparison.design, regularizer, params)):
        solved = "" if fitter_for(comparison.experiment).converges else ", solved to convergence"
        yield Paragraph(f"The same objective in scikit-learn{solved}:")
        yield Code(line)


def _reading(comparison: Comparison, name: str) -> str:
    experiment, arm = comparison.experiment, comparison.arms[name]
    score, regularizer = arm.score, experiment.regularizer(name)
    strength = sum(regularizer.coefficients(score.params))
    if not strength or not (regularizer.is_l2 or regularizer.is_l1):
        return ""
    if regularizer.is_l2 and experiment.training.algorithm.decoupled:
        return (
            "Under AdamW, λ is a decay rate and not a penalty, so it has no prior and no "
            "scikit-learn equivalent. It gives the weights a memory of 1/(lr·λ) = "
            f"{number(1 / (score.params['lr'] * strength))} steps, in a run of "
            f"{comparison.design.steps:,}."
        )
    norms = winner_norms(comparison, name)
    norm, radius = ("₂", norms[0]) if regularizer.is_l2 else ("₁", norms[1])
    settled = "" if fitter_for(experiment).converges else ", if training has converged"
    return f"As a constraint, this penalty amounts to ‖w‖{norm} ≤ {number(radius)}{settled}."


def _conventions(record: Record) -> Iterator[str]:
    comparison = record.main
    experiment, training = comparison.experiment, comparison.experiment.training
    algorithm, task = training.algorithm, comparison.task
    penalties = [
        experiment.regularizer(name).coefficients(arm.score.params)
        for name, arm in comparison.arms.items()
    ]
    l1, l2 = map(any, zip(*penalties, strict=True))
    if training.loop:
        yield "Your own loop gives these values their meaning."
        return
    yield f"The code assumes {task.loss_name}."
    if task.rescalable:
        changes = ["double λ"] * ((l1 or l2) and not algorithm.decoupled)
        changes += ["halve the learning rate"] * (
            not algorithm.adaptive and "lr" in comparison.arms[comparison.recommended].space
        )
        if changes:
            yield f"With nn.MSELoss, which lacks the half, {listing(changes)}."
    if record.description and record.description.columns:  # arrays are used as they are
        scaled = task.rescalable and not model_for(experiment).has_coefficients
        target = ", and so is the target" * scaled
        yield f"The table's features are standardized{target}: do the same before you fit."
    if unpenalized := experiment.data.unpenalized:
        yield f"The study left {listing(unpenalized)} unpenalized, but this code does not."
    if l1 and (not algorithm.stacks or fitter_for(experiment).converges):
        yield "In torch, an L1 term in the loss has the same minimum but never gives exact zeros."


def _cautious(comparison: Comparison) -> Iterator[Block]:
    measure = comparison.measure
    rows: list[list[str | Cell]] = []
    for name, arm in comparison.arms.items():
        if arm.cautious is None or name == CONTROL or len(arm.trials) < 2:
            continue
        best, cautious = trial(arm, arm.winner), trial(arm, arm.cautious)
        stronger = "the same" if cautious is best else _trial_cell(measure, cautious)
        rows.append([arm_cell(comparison, name), _trial_cell(measure, best), stronger])
    if rows:
        yield TableBlock(
            ["Arm", "Winner", "Strongest within one standard error"],
            rows,
            "Take the stronger setting if you prefer a simpler model at nearly the same "
            f"validation {measure.label}. Only the winner was confirmed on test data.",
            words=3,
        )


def _trial_cell(measure: Measure, each: Trial) -> Cell:
    spread = "" if each.standard_error is None else f" ± {number(each.standard_error)}"
    score = f"validation {measure.label} {measured(measure, each.error)}{spread}"
    return Cell(setting(each.setting), f"trial #{each.number}, {score}")
