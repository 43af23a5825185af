"""Estimation of the training time on this device, from a few timed steps."""

import time
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from subbasal.core.labels import FRAME_PX
from subbasal.core.progress import ProgressCallback, ignore_progress
from subbasal.models.devices import enable_mixed_precision
from subbasal.models.model import NetworkT

_OVERHEAD_FACTOR = 1.25
"""Accounts for the loss, the patch sampling and the validation, which are not timed."""
_MAX_CPU_BATCH_PIXELS = 4 * FRAME_PX**2
_MAX_TIMED_STEPS = 6
_TIME_BUDGET_S = 1.0


def estimate_training_seconds(
    workloads: Mapping[NetworkT, tuple[int, int, int]],
    device: torch.device,
    progress: ProgressCallback = ignore_progress,
) -> float:
    """Return the estimated time in seconds to train some networks.

    Parameters
    ----------
    workloads
        The step count, batch size and patch size of each network. Timing moves the networks to
        ``device`` and alters their state, so pass disposable instances.
    device
        The training device.
    progress
        Called before each timed step, so that it can cancel the estimate.
    """
    total_seconds = 0.0
    for network, (step_count, batch_size, patch_size) in workloads.items():
        timed_batch_size = (
            batch_size
            if device.type == "cuda"
            else min(batch_size, _MAX_CPU_BATCH_PIXELS // patch_size**2)
        )
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        patches = torch.full((timed_batch_size, 1, patch_size, patch_size), 100.0, device=device)
        total_seconds += (
            _measure_step_seconds(network, patches, progress)
            * step_count
            * batch_size
            / timed_batch_size
        )
    return _OVERHEAD_FACTOR * total_seconds


def _measure_step_seconds(network: nn.Module, patches: Tensor, progress: ProgressCallback) -> float:
    """Return the minimum time of a few forward and backward passes."""
    # The first passes take up to twice as long, while kernels load and memory is allocated.
    durations: list[float] = []
    while len(durations) < _MAX_TIMED_STEPS and sum(durations[1:]) < _TIME_BUDGET_S:
        progress(len(durations), _MAX_TIMED_STEPS)
        start_time = time.perf_counter()
        with enable_mixed_precision(patches.device):
            loss = network(patches).mean()
        loss.backward()
        loss.item()
        durations.append(time.perf_counter() - start_time)
    return min(durations)


def format_duration(seconds: float) -> str:
    """Return an approximate duration, such as "about 5 minutes"."""
    if seconds < 90:
        return "about a minute"
    if seconds < 7200:
        return f"about {seconds / 60:.0f} minutes"
    return f"about {seconds / 3600:.0f} hours"
