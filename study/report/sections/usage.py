"""The winner, translated: what to paste, the same setting as a constraint, and a safer one."""

from collections.abc import Iterator

from study.config.data import TableData
from study.records import Comparison, Record, Trial
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Code, Fold, Paragraph, TableBlock
from study.report.findings.edges import trial
from study.report.recipes import sklearn_lines, torch_lines
from study.report.sections.cells import arm_cell
from study.report.wording import label, listing, number, setting, title


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    shown = dict.fromkeys((main.best, main.featured))
    if main.best != main.featured:
        yield Paragraph("The unregularized model did best in validation, so it comes first.")
    for name in shown:
        yield from _translated(main, name)
    yield Paragraph(" ".join(_conventions(record)), tone="small")
    others = [name for name in main.arms if name not in (CONTROL, main.featured)]
    if others:
        inner = [block for name in others for block in _translated(main, name)]
        yield Fold("The same for the other arms", inner)
    yield from _cautious(main)
    if record.model_uri:
        yield Paragraph(f"To load the logged model, which was fitted with {label(main.best)}:")
        yield Code(_loading(record))
    elif record.model_error:
        yield Paragraph(f"The model could not be logged. {record.model_error}", tone="caution")


def _loading(record: Record) -> str:
    uri = record.model_files or record.model_uri
    server = f"mlflow.set_tracking_uri({record.tracking_uri!r})\n" if record.tracking_uri else ""
    # MLflow cannot load a model in place from a folder with a percent sign in its name.
    copy = ", dst_path=tempfile.mkdtemp()" if "%25" in uri else ""
    imports = "import tempfile\n" if copy else ""
    return f"{imports}{server}model = mlflow.pyfunc.load_model({uri!r}{copy})"


def _translated(comparison: Comparison, name: str) -> Iterator[Block]:
    params, lines = comparison.arms[name].score.params, torch_lines(comparison, name)
    lead = f"{title(name)}, {setting(params)}." if params else f"{title(name)}."
    yield Paragraph(f"{_reading(comparison, name)}{' In torch:' if lines else ''}".strip(), lead)
    if lines:
        yield Code(lines)
    if line := sklearn_lines(comparison, name):
        solved = "" if comparison.experiment.training.exact else ", solved to convergence"
        yield Paragraph(f"The same objective in scikit-learn{solved}:")
        yield Code(line)


def _reading(comparison: Comparison, name: str) -> str:
    experiment, arm = comparison.experiment, comparison.arms[name]
    score = arm.score
    strength = score.params.get("lambda")
    if not strength:
        return ""
    if name == "l2" and experiment.training.optimizer == "adamw":
        return (
            "Under AdamW, λ is a decay rate and not a penalty, so it has no prior and no "
            "scikit-learn equivalent. It gives the weights a memory of 1/(lr·λ) = "
            f"{number(1 / (score.params['lr'] * strength))} steps, in a run of "
            f"{comparison.design.steps:,}."
        )
    if name not in ("l2", "l1"):
        return ""
    norms: tuple[float | None, float | None] = score.weight_norm.mean, score.l1_norm
    if comparison.design.scheme == "nested":  # there the score mixes each fold's own λ
        winner = trial(arm, arm.winner)
        norms = winner.weight_norm, winner.l1_norm
    norm, radius = ("₂", norms[0]) if name == "l2" else ("₁", norms[1])
    settled = "" if experiment.training.exact else ", if training has converged"
    return f"As a constraint, this penalty amounts to ‖w‖{norm} ≤ {number(radius)}{settled}."


def _conventions(record: Record) -> Iterator[str]:
    comparison = record.main
    experiment, training = comparison.experiment, comparison.experiment.training
    strengths = any(arm.score.params.get("lambda") for arm in comparison.arms.values())
    if experiment.model.loss:
        yield "The lines assume your own loss."
    elif comparison.design.classes:
        yield "The lines assume the mean cross-entropy."
    else:
        yield "The lines assume half the mean squared error."
        if training.optimizer == "sgd":
            doubled = "double λ and " if strengths else ""
            yield f"With nn.MSELoss, which lacks the half, {doubled}halve the learning rate."
        elif strengths and training.optimizer != "adamw":
            yield "With nn.MSELoss, which lacks the half, double λ."
    if isinstance(experiment.data, TableData):
        if record.description and record.description.columns:  # arrays are used as they are
            scaled = experiment.model.kind != "linear" and not comparison.design.classes
            target = ", and so is the target" if scaled and not experiment.model.loss else ""
            yield f"The table's features are standardized{target}: do the same before you fit."
        if unpenalized := experiment.data.unpenalized:
            yield f"The study left {listing(unpenalized)} unpenalized, which these lines do not."
    if experiment.model.decay_mask:
        yield "Apply your decay mask to the list of weights."
    if not training.exact:
        extras = {
            "a cosine schedule": training.schedule == "cosine",
            "warm-up": training.warmup_epochs,
            "gradient clipping": training.clip_norm,
        }
        used = [f"batches of {training.batch_size}", *filter(extras.get, extras)]
        yield f"Training used {listing(used)}."
    if training.optimizer != "sgd" and {"l1", "elastic_net"} & set(comparison.arms):
        yield "In torch, an L1 term in the loss has the same minimum but never gives exact zeros."


def _cautious(comparison: Comparison) -> Iterator[Block]:
    rows: list[list[str | Cell]] = []
    for name, arm in comparison.arms.items():
        if arm.cautious is None or name == CONTROL or len(arm.trials) < 2:
            continue
        best, cautious = trial(arm, arm.winner), trial(arm, arm.cautious)
        stronger = "the same" if cautious is best else _trial_cell(cautious)
        rows.append([arm_cell(name), _trial_cell(best), stronger])
    if rows:
        yield TableBlock(
            ["Arm", "Winner", "Strongest within one standard error"],
            rows,
            "Take the stronger setting if you prefer a simpler model at nearly the same "
            "validation loss. Only the winner was confirmed on test data.",
            words=3,
        )


def _trial_cell(each: Trial) -> Cell:
    error = "" if each.val_error is None else f" ± {number(each.val_error)}"
    return Cell(setting(each.setting), f"validation loss {number(each.val_loss)}{error}")
