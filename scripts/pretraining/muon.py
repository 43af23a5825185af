"""Muon (Jordan et al., 2024) for convolutions: momentum, with each update orthogonalised.

`torch.optim.Muon` accepts only 2-D parameters.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from subbasal.models.devices import enable_mixed_precision

MOMENTUM = 0.95
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_UPDATE_RMS = 0.2
"""The typical RMS of Adam's updates. Matching it lets both optimisers share a learning rate."""


class Muon(torch.optim.Optimizer):
    def __init__(self, kernels: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(kernels, {"lr": 0.0, "weight_decay": weight_decay})
        for kernel in self.param_groups[0]["params"]:
            self.state[kernel]["momentum"] = torch.zeros_like(kernel)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        decay_factor = 1 - group["lr"] * group["weight_decay"]
        for kernel in group["params"]:
            momentum = self.state[kernel]["momentum"].lerp_(kernel.grad, 1 - MOMENTUM)
            with enable_mixed_precision(kernel.device):
                update = orthogonalize_matrix(kernel.grad.lerp(momentum, MOMENTUM).flatten(1))
            scale = _UPDATE_RMS * max(update.shape) ** 0.5
            kernel.mul_(decay_factor).sub_(update.view(kernel.shape), alpha=group["lr"] * scale)


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return a matrix with the singular vectors of ``matrix``, and singular values near 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
        matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
