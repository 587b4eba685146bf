"""What a study stores. The report is written from a `Record` and nothing else.

Users keep these records. A new field needs a default; any other change needs a new `FORMAT`, a
migration, and a stored fixture of its own.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from study.config.experiment import SchemeName
from study.config.resolved import ResolvedExperiment
from study.records.description import Description
from study.records.lines import BatchLines
from study.regularizers.base import Axis, Setting
from study.tasks import task_for
from study.tasks.base import Task

FORMAT = 1

Verdict = Literal["helps", "no_clear_effect", "hurts"]


class Provenance(BaseModel):
    versions: dict[str, str]  # of Python and each package that affects results
    platform: str
    git_commit: str | None
    code_digest: str
    data_digest: str
    model_digest: str | None  # of the user's factory and loss


class Manifest(BaseModel):
    """All that a rerun needs. It is stored before the first trial."""

    format: int = FORMAT
    experiment: ResolvedExperiment
    provenance: Provenance
    description: Description | None  # None for synthetic data


class Estimate(BaseModel):
    """A mean and its interval, which one replicate cannot give."""

    mean: float
    low: float | None
    high: float | None


class Trial(BaseModel):
    """One setting, scored on the search's replicates. A diverged trial has no scores."""

    arm: str
    number: int
    state: Literal["complete", "diverged", "pruned"]
    setting: Setting
    train_loss: float | None = None
    val_loss: float | None = None
    val_error: float | None = None  # the standard error of `val_loss`
    weight_norm: float | None = None
    l1_norm: float | None = None
    nonzeros: float | None = None

    @property
    def gap(self) -> float | None:
        if self.val_loss is None or self.train_loss is None:
            return None
        return self.val_loss - self.train_loss


@dataclass(frozen=True)
class Round:
    """One arm's finished round. It is stored at once, and a resume starts from these."""

    trials: list[Trial]
    # [trial, checkpoint, measure]: means over replicates, NaN once diverged or pruned
    curves: np.ndarray
    first_curves: np.ndarray  # [trial, checkpoint]: the first replicate's validation loss


class Band(BaseModel):
    """For each epoch, the mean over replicates and their 10th and 90th percentiles."""

    mean: list[float]
    low: list[float]
    high: list[float]


class Curves(BaseModel):
    epochs: list[int]
    train_loss: Band
    test_loss: Band


class Risk(BaseModel):
    """The expected test loss of a linear model, in parts that sum to it. Means over replicates."""

    leftover_start: float  # starting weights that survive where no training row points
    unseen_signal: float  # the other error in those directions
    span_error: float  # error within the span of the training rows
    intercept: float
    noise: float
    cross_term: float  # it may be negative

    @property
    def total(self) -> float:
        return float(sum(self.model_dump().values()))


class Score(BaseModel):
    """How one setting did in confirmation.

    A replicate that diverged is counted, and scored at the loss that marks divergence, so with
    `diverged` above zero the true mean losses are higher than these.
    """

    params: Setting
    train_loss: Estimate
    test_loss: Estimate
    gap: Estimate
    weight_norm: Estimate
    median_test_loss: float
    norm_range: tuple[float, float]  # the central 99% of single replicates' ‖w‖
    l1_norm: float
    nonzeros: float
    diverged: int
    # "rmse" and "r2", or "accuracy" and "auc". Empty under the user's own loss.
    quality: dict[str, float] = {}
    curves: Curves | None = None  # None for exact solutions
    risk: Risk | None = None  # for a linear model on a linear synthetic signal


class Change(BaseModel):
    """One test loss minus another, paired over replicates."""

    estimate: Estimate  # at 95%
    adjusted: Estimate  # widened for the number of comparisons; it gives the verdict
    median: float
    win_rate: float  # the share of replicates in which the first loss is lower
    verdict: Verdict


class PathPoint(BaseModel):
    """A linear model at one strength and the winner's other values, on the search's replicates."""

    strength: float
    train_loss: float
    val_loss: float
    nonzeros: float
    degrees_of_freedom: float | None  # of ridge at this λ, where the arm is an L2 penalty
    weights: list[float]  # of `WeightPath.features`, in the first replicate, as the model sees them
    precision: float | None  # of the non-zero weights, the share that is truly non-zero
    recall: float | None  # of the true non-zero weights, the share found


class WeightPath(BaseModel):
    features: list[str]  # at most 40: those with the largest weights
    relevant: list[bool] | None  # on sparse synthetic data: is the true weight non-zero?
    points: list[PathPoint]  # by rising strength value; strengths that diverged are left out
    at_winner: PathPoint | None


class Prior(BaseModel):
    """The prior under which the winner's penalized fit is the MAP estimate."""

    family: Literal["gaussian", "laplace"]
    scale: float  # τ = σ/√(nλ), or s = σ²/(nλ); with classes σ = 1
    noise: float | None  # σ: known for synthetic data, else from the evidence; None for classes
    edges: list[float]  # a histogram of the learned weights
    density: list[float]
    # The λ that maximizes the evidence (median over replicates); Gaussian regression only, and
    # None where the evidence has no interior maximum.
    evidence_strength: float | None


class Coefficient(BaseModel):
    feature: str
    label: str | None  # the class, where there are more than two
    weight: float


class ArmResult(BaseModel):
    space: dict[str, Axis]  # empty when there is nothing to tune
    trials: list[Trial]
    winner: int  # a trial's number: the best, or a near-tie further from instability
    cautious: int | None  # the strongest trial within one standard error of the best
    importance: dict[str, float]  # empty unless several values were searched
    score: Score
    against_control: Change | None  # None for the control, and in `study train`
    gap_change: Estimate | None
    against_mean: Change | None  # against predicting the mean or class prior
    rank: int  # 1 + the number of arms that are clearly better
    path: WeightPath | None = None
    prior: Prior | None = None
    selected: dict[str, float] = {}  # sparse arms on tables: feature → share of folds that kept it
    coefficients: list[Coefficient] = []  # linear models on tables, in the data's units


class Structure(BaseModel):
    """What training showed of the user's module."""

    parameters: int
    weights: int  # the penalized ones
    # The parameters that are penalized though they are vectors, or are not though they are larger.
    exceptions: dict[str, bool] = {}
    has_dropout: bool = False  # of its own, so that the control is not free of regularization
    lines: BatchLines | None = None


class Design(BaseModel):
    """How the scores were obtained."""

    scheme: SchemeName
    folds: Literal["random", "stratified", "grouped", "forward"] | None  # None for synthetic data
    own_validation: bool
    own_test: bool
    train_rows: int  # behind one confirmation fit
    test_rows: int
    search_rows: int  # behind one search fit
    final_rows: int  # behind the logged model
    classes: int  # 0 for regression
    parameters: int
    weights: int  # the penalized ones among the parameters
    steps: int  # gradient steps in one confirmation fit; 0 for exact solutions
    separable: bool  # a linear rule gets every row right, so no unpenalized logistic fit exists
    exact_subset: bool  # best subsets are exact, not a heuristic's
    structure: Structure | None = None  # the control's


class Comparison(BaseModel):
    """The arms side by side, for one value of a sweep or for the whole study."""

    value: int | float | str | None  # of the varied setting
    experiment: ResolvedExperiment
    design: Design
    arms: dict[str, ArmResult]  # the control first
    # Where they apply: mean_predictor; zero_init (no regularization, zero start);
    # zero_init_regularized (the `featured` arm's winner, zero start); least_squares (converged
    # and unpenalized; logistic for classes); exact_ridge; exact_lasso; exact_elastic_net;
    # best_subset.
    references: dict[str, Score]
    best: str  # the arm with the lowest validation loss; it may be the control
    featured: str  # the same among the regularized arms, if there is one
    overall: Estimate  # the test loss of choosing the arm too by validation
    overall_against_mean: Change | None

    @property
    def task(self) -> Task:
        return task_for(self.experiment.data.task, self.design.classes, self.experiment.model.loss)


class Record(Manifest):
    run_id: str
    model_uri: str  # empty if the model could not be logged
    model_error: str = ""  # why it could not
    # Where the model is now: at a URI of its own, or behind a server. A store can move, so these
    # are filled in when it is opened, and never stored.
    model_files: str = Field("", exclude=True)
    tracking_uri: str = Field("", exclude=True)
    comparisons: list[Comparison]  # one, or one for each value of the sweep
    lead: int  # the comparison that the headline, the summary and the model come from

    @property
    def main(self) -> Comparison:
        return self.comparisons[self.lead]
