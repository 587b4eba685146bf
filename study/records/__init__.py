"""What a study stores. The report is written from a `Record` and nothing else.

Users keep these records. A new field needs a default; any other change needs a new `FORMAT`, a
migration, and a stored fixture of its own.
"""

from typing import Any, Literal

from pydantic import BaseModel, Field, model_validator

from study.config.experiment import SchemeName
from study.config.resolved import ResolvedExperiment
from study.records.description import Description
from study.records.gains import Decay, Gain
from study.records.lines import BatchLines
from study.records.measure import Measure, measure_for
from study.records.scores import Change as Change
from study.records.scores import Estimate as Estimate
from study.records.scores import Risk as Risk
from study.records.scores import Score as Score
from study.records.trials import Round as Round
from study.records.trials import Trial as Trial
from study.regularizers.base import Axis, Setting
from study.tasks import task_for
from study.tasks.base import Task

FORMAT = 2
INTERCEPT = "(intercept)"  # its name among the coefficients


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


class PathPoint(BaseModel):
    """A linear model at one strength and the winner's other values, on the search's replicates."""

    strength: float
    train_loss: float
    val_loss: float
    nonzeros: float
    degrees_of_freedom: float | None  # of ridge at this λ, where the arm is an L2 penalty
    weights: list[float]  # of `WeightPath.features`, as the model sees them, in a single fit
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
    standardized: float | None = None  # the weight for one standard deviation of the feature


class Profile(BaseModel):
    """The validation error along the main strength, at the winner's rate and other values."""

    strengths: list[float]  # rising; those that diverged are left out
    errors: list[float]


class AccuracyWinner(BaseModel):
    """In a search by loss, the trial with the best validation accuracy, confirmed as well."""

    trial: int
    params: Setting
    error: Estimate  # 1 − accuracy, on the test rows
    against_control: Change | None  # against the control's most accurate trial


class ArmResult(BaseModel):
    space: dict[str, Axis]  # with its extensions; empty when there is nothing to tune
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
    loss_change: Change | None = None  # against the control, if the verdict is not about the loss
    by_accuracy: AccuracyWinner | None = None
    best_part: str | None = None  # of a combination: the part that validation ranks first
    against_best_part: Change | None = None
    profile: Profile | None = None
    extended: list[str] = []  # the values whose default range the search went beyond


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
    # zero_init_regularized (the `featured` arm, zero start); least_squares (converged
    # and unpenalized; logistic for classes); exact_ridge; exact_lasso; exact_elastic_net;
    # best_subset.
    references: dict[str, Score]
    best: str  # the arm with the lowest validation error; it may be the control
    recommended: str  # `best`, unless a simpler arm is within the margin of it
    featured: str  # `recommended`, or if that is the control, the best regularized arm
    overall: Estimate  # the test loss of following the recommendation, that choice included
    overall_against_mean: Change | None
    overall_errors: dict[str, Estimate] = {}  # the same by each metric that trials are scored by
    zero_start_change: Change | None = None  # zero_init_regularized minus zero_init
    gain: Gain | None = None  # of a network, if the `featured` arm's test error is the lower one
    decay: Decay | None = None  # in a network, if an arm has weight decay

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, values: Any) -> Any:
        """Format 1 had no recommendation, and logged the model of the best arm."""
        return {"recommended": values["best"]} | values if isinstance(values, dict) else values

    @property
    def measure(self) -> Measure:
        return measure_for(self.experiment, self.design.classes)

    @property
    def overall_error(self) -> Estimate:
        metric = self.measure.metric
        return self.overall_errors[metric.name] if metric else self.overall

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
