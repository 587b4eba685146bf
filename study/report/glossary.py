"""The report's technical terms, for a reader who is no specialist."""

from typing import NamedTuple

from study.records import Comparison


class Term(NamedTuple):
    name: str
    pattern: str  # a regular expression that finds the term, in any letter case
    meaning: str


# Each line has a name, a pattern and a meaning.
_TERMS = r"""
Regularization; regulariz; holds a model back, so that it learns the pattern and not the noise.
Weights; \bweights\b|\bparameters\b; (or parameters) are the numbers that a model learns.
Weight decay (L2); \bL2\b|ridge|weight decay; shrinks all weights. In a linear model it is ridge.
The L1 penalty; \bL1\b|lasso; sets the weak weights to zero. In a linear model it is the lasso.
The elastic net; elastic net; mixes the L1 penalty and L2, in the share that the L1 ratio gives.
L0; \bL0\b|best subset; keeps only k weights. Solved exactly, it is the best subset.
Dropout; dropout; switches off a random share of a network's units in each step of training.
Early stopping; early stopping; ends the training before the model has learned the noise.
Label smoothing; label smoothing; trains towards answers that are a little less than certain.
Mixup; mixup; trains on blends of two rows. A larger α blends them more evenly.
Input noise; input noise; adds random noise to the inputs in training.
EMA; \bEMA\b; uses a moving average of the weights over the course of training.
SAM; \bSAM\b; seeks weights that still do well after a small change, of size ρ.
L2-SP; L2-SP; pulls the weights towards those that training started from.
Least squares; least squares; is the linear fit without regularization.
λ; λ; (lambda) is the strength of a penalty. Zero is none.
lr; \blr\b|learning rate; is the learning rate: the size of the steps in training.
SGD; \bSGD\b; trains a model in many small steps.
Adam and AdamW; \bAdamW?\b; train a model in small steps, and adapt the step to each weight.
An epoch; \bepochs?\b; is one pass of training through all rows.
Convergence; converge; is the point at which more training changes nothing.
The root mean squared error (RMSE); root mean squared|RMSE; is the size of a typical miss.
R²; R²; is the share of the target's variation that the model explains.
Accuracy; accuracy; is the share of rows that get the right class.
Balanced accuracy; balanced accuracy; is the mean of the accuracies within each class.
AUC; \bAUC\b; is how well the model ranks the classes: 0.5 is chance, and 1 is perfect.
The class prior; class prior; is a guess that knows only how common each class is.
Validation; validation; scores settings on rows that they were not trained on, to choose one.
Test figures; \btest\b; come from rows that took no part in training or in that choice.
A 95% interval; interval; is the range in which the true value very probably lies.
An arm; \barms?\b; is one of the methods compared. Its winner is its best setting.
The control; \bcontrol\b; is the arm without added regularization.
A trial; \btrials?\b; is one setting that the search tried. MLflow lists it under its number.
Folds; \bfolds?\b; are splits of the rows. Each trains on most rows and holds out the rest.
A replicate; \breplicates?\b; is one repeat, with other rows or another random start.
Confirmation; \bconfirm(ation|ed)\b; trains each winner again, and scores it on test rows.
The margin; \bmargin\b; is the smallest change that is taken to matter.
The gap; \bgap\b; is the loss on held-out rows minus the training loss. It shows overfitting.
A diverged fit; diverg; is one whose loss blew up, usually from too high a learning rate.
A pruned trial; pruned; was stopped early, because it was doing badly.
‖w‖; ‖w‖; is the overall size of the weights: their norm.
The intercept; intercept; is the prediction when all features are zero.
Standardized features; standardized; are shifted and scaled to mean 0 and standard deviation 1.
Capacity; capacity; is how much a model can fit.
Degrees of freedom; degrees of freedom; count how many weights the model in effect uses.
A feature; \bfeatures?\b; is one input of the model, such as a column of a table.
A seed; \bseeds?\b; fixes what is random in one training, such as the starting weights.
Calibration; calibration; is how well a model's confidence matches how often it is right.
Logits; \blogits\b; are a classifier's raw scores, before they become probabilities.
The temperature; (one|the) temperature; divides the logits, and so only changes the confidence.
The log loss; log loss|cross-entropy; (or cross-entropy) is high for confident mistakes.
A standard error; standard error; is the typical size of the chance error in a mean.
A prior; (?<!class )\bprior\b; is a belief about the weights before any data is seen.
"""


def glossary(comparison: Comparison) -> list[Term]:
    loss = f"is the model's error, so lower is better. Here it is {comparison.task.loss_name}."
    listed = (Term(*line.split("; ", 2)) for line in _TERMS.strip().splitlines())
    return [Term("The loss", r"\bloss", loss), *listed]
