"""From losses to new weights, and an optimiser's state as named tensors."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from agents.training.ranks import Ranks
from agents.training.recipe import PretrainingSettings
from imagenav_gym.errors import ImageNavError

Measures = dict[str, float]
ShouldStop = Callable[[], bool]
MUON_SMALLEST = 16
"""A narrower matrix is an output layer or a few tokens, which Muon does not suit."""


def accumulate(
    module: nn.Module, losses: Sequence[Callable[[], Mapping[str, Tensor]]], ranks: Ranks, should_stop: ShouldStop
) -> Measures | None:
    """Leave in `.grad` the gradient of the mean loss over all ranks, and give the mean of each of its terms.

    Each of `losses` is a function that computes one micro-batch's terms, for each sample. Ranks have equally many
    samples. If any of them should stop between two micro-batches, all give None.
    """
    module.zero_grad()
    totals: Counter[str] = Counter()
    count, stopped = 0, False
    for loss in losses:
        if stopped := should_stop():
            break
        terms = loss()
        terms["loss"].sum().backward()
        count += len(terms["loss"])
        sums = torch.stack([term.detach().float().sum() for term in terms.values()])
        totals.update(dict(zip(terms, sums.tolist(), strict=True)))
    if ranks.any(stopped):
        return None
    ranks.average([parameter.grad.div_(count) for parameter in module.parameters() if parameter.grad is not None])
    return ranks.means({name: total / count for name, total in totals.items()})


def clip_gradients(module: nn.Module, most: float, loss: float) -> float:
    """Gives the gradient's norm before clipping. Refuses a step that would ruin the weights."""
    norm = nn.utils.clip_grad_norm_(module.parameters(), most).item()
    if not math.isfinite(loss + norm):
        raise ImageNavError("The loss or its gradient is not finite. Lower the learning rate.")
    return norm


class PretrainingOptimiser:
    """AdamW, or Muon for hidden matrices and kernels with AdamW for the rest. Vectors do not decay."""

    def __init__(self, module: nn.Module, settings: PretrainingSettings) -> None:
        self.settings = settings
        trained = {name: parameter for name, parameter in module.named_parameters() if parameter.requires_grad}
        # Muon takes only matrices, so it is given a kernel's memory viewed as one.
        views = {name: parameter.detach().flatten(1) for name, parameter in trained.items() if parameter.ndim > 1}
        views = {
            n: view for n, view in views.items() if settings.optimizer == "muon" and min(view.shape) >= MUON_SMALLEST
        }
        self._views = [(trained.pop(name), view) for name, view in views.items()]
        groups = [
            {"params": [item for item in trained.items() if (item[1].ndim > 1) == matrices], "weight_decay": decay}
            for matrices, decay in ((True, settings.weight_decay), (False, 0.0))
        ]
        adamw = torch.optim.AdamW([group for group in groups if group["params"]], betas=(0.9, 0.95), fused=True)
        self.parts: list[Optimizer] = [adamw]
        if views:
            self.parts.append(
                torch.optim.Muon(
                    list(views.items()), weight_decay=settings.weight_decay, adjust_lr_fn="match_rms_adamw"
                )
            )

    def step(self, learning_rate: float) -> None:
        for parameter, view in self._views:
            view.grad = None if parameter.grad is None else parameter.grad.reshape(view.shape)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = learning_rate
            part.step()


def _names(optimiser: Optimizer) -> list[str]:
    return [name for group in optimiser.param_groups for name in group["param_names"]]


def optimiser_state(optimisers: Iterable[Optimizer]) -> dict[str, Tensor]:
    """Moments and step counts, each under its parameter's name."""
    state: dict[str, Tensor] = {}
    for optimiser in optimisers:
        names = _names(optimiser)
        for index, values in optimiser.state_dict()["state"].items():
            state |= {f"{names[index]}.{key}": value for key, value in values.items()}
    return state


def restore_optimisers(optimisers: Iterable[Optimizer], state: Mapping[str, Tensor]) -> None:
    by_parameter: dict[str, dict[str, Tensor]] = {}
    for name, value in state.items():
        parameter, _, key = name.rpartition(".")
        by_parameter.setdefault(parameter, {})[key] = value
    for optimiser in optimisers:
        own = {index: by_parameter[name] for index, name in enumerate(_names(optimiser)) if name in by_parameter}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": own})
