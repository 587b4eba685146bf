"""Which parameters of a module the regularizers act on."""

from fnmatch import fnmatchcase

from torch import nn

from study.config.experiment import Experiment
from study.errors import BadInput, suggestion
from study.training.dropout import DENSE

_NORMS = (nn.modules.batchnorm._NormBase, nn.LayerNorm, nn.GroupNorm, nn.RMSNorm)


def _normalizes(layer: nn.Module, parameter: nn.Parameter) -> bool:
    """Whether this is a normalization layer.

    The name is not enough, since any layer may have "Norm" in its name. A normalization layer's
    parameters, its scale and shift, are also vectors.
    """
    is_named = any("Norm" in kind.__name__ for kind in type(layer).__mro__)
    is_vector = max(parameter.shape, default=1) == parameter.numel()
    return isinstance(layer, _NORMS) or (is_named and is_vector and not isinstance(layer, DENSE))


def _exempted(module: nn.Module) -> list[str]:
    """The names and patterns that the module or its parts give in `no_weight_decay()`."""
    return [
        f"{path}.{name}".lstrip(".")
        for path, layer in module.named_modules()
        if callable(names := getattr(layer, "no_weight_decay", None))
        for name in names()
    ]


def decayed(module: nn.Module, experiment: Experiment) -> dict[str, bool]:
    """Whether each trainable parameter is regularized.

    The keys are the parameters' first names. A tied parameter matches a pattern by any of its
    names.
    """
    # An average of the weights, which a loop may report, has nothing trainable.
    is_frozen = not any(parameter.requires_grad for parameter in module.parameters())
    first_names: dict[int, str] = {}
    aliases: dict[str, str] = {}
    flags: dict[str, bool] = {}
    for name, parameter in module.named_parameters(remove_duplicate=False):
        if parameter.requires_grad or is_frozen:
            aliases[name] = first_names.setdefault(id(parameter), name)
            path, _, own_name = name.rpartition(".")
            wanted = experiment.training.decay_bias if "bias" in own_name else parameter.ndim > 1
            is_norm = _normalizes(module.get_submodule(path), parameter)
            flags.setdefault(aliases[name], wanted and not is_norm)

    def matches(pattern: str) -> list[str]:
        return [first for name, first in aliases.items() if fnmatchcase(name, pattern)]

    for pattern in _exempted(module):
        flags |= dict.fromkeys(matches(pattern) or matches(f"{pattern}.*"), False)
    for pattern, flag in experiment.model.decay_mask.items():
        if not matches(pattern):
            raise BadInput(
                f"model.decay_mask: '{pattern}' matches nothing. {suggestion(pattern, aliases)}"
            )
        flags |= dict.fromkeys(matches(pattern), flag)
    return flags


def penalized(module: nn.Module, experiment: Experiment) -> dict[str, nn.Parameter]:
    """The regularized parameters, by name."""
    flags = decayed(module, experiment)
    return {name: module.get_parameter(name) for name, flag in flags.items() if flag}
