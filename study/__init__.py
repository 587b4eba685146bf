"""Does regularization help this model on this data, which kind, how much, and why?"""

from study.api.studies import load, reproduce, resume, run, train
from study.errors import BadInput, StudyError

__all__ = ["BadInput", "StudyError", "load", "reproduce", "resume", "run", "train"]
