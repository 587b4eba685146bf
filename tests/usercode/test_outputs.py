"""Outputs that only a user's own module gives."""

import numpy as np

from study.tasks.metrics import AUC


def test_auc_ranks_a_class_that_the_model_rules_out_last():
    y = np.arange(6) % 3
    logits = np.where(np.arange(3)[:, None] == y, -5, -np.inf)
    assert AUC.over_rows(AUC.of_rows(logits, y), y) == 1
