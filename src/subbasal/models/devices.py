"""Compute device selection, numeric precision, threading and out-of-memory handling."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import ThreadpoolController

from subbasal.core.errors import InputError, ModelError


def select_device(requested: str | None = None) -> torch.device:
    """Return the ``requested`` device, or else the first of `list_devices`.

    Raises
    ------
    InputError
        If the ``requested`` device is absent, or is a CUDA card that torch has no kernels for.
    """
    usable = list_devices()
    name = usable[0] if requested is None or requested == "auto" else requested
    if name not in usable:
        cause = (
            f"This build of torch has no kernels for the card '{name}'"
            if name in _list_cuda_cards() or (name == "cuda" and _list_cuda_cards())
            else f"There is no device '{name}' here"
        )
        raise InputError(f"{cause}. Choose from: auto, {', '.join(usable)}.")
    # A bare "cuda" is card 0, which may be one without kernels.
    return torch.device(usable[1] if name == "cuda" and "cuda:0" not in usable else name)


def list_devices() -> list[str]:
    """Return the names of the usable devices: CUDA cards, Apple's GPU, then the CPU."""
    gpu_names = list(filter(_has_kernels, _list_cuda_cards()))
    cuda_names = ["cuda", *gpu_names] if gpu_names else []
    return [*cuda_names, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def _list_cuda_cards() -> list[str]:
    card_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return [f"cuda:{index}" for index in range(card_count)]


def _has_kernels(card: str) -> bool:
    """Return whether this build of torch has code that runs on a CUDA ``card``.

    A binary (sm_XY) runs on later cards of the same major version, and PTX (compute_XY) on any
    later card. ROCm builds list neither, and are trusted.
    """
    targets = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    capability = torch.cuda.get_device_capability(torch.device(card).index)
    return not targets or any(
        (int(major), int(minor)) <= capability
        and (target_type == "compute" or int(major) == capability[0])
        for target_type, major, minor in targets
    )


def limit_to_one_thread() -> None:
    """Disable torch's intra-op parallelism in the calling thread only.

    `torch.set_num_threads` would also limit every thread that starts later.
    """
    torch.get_num_threads()  # The first use resets the thread count, so it must come first.
    _get_threadpool_controller().limit(limits=1, user_api="openmp")


@cache
def _get_threadpool_controller() -> ThreadpoolController:
    return ThreadpoolController()


def get_inference_dtype(device: torch.device) -> torch.dtype:
    """Return the fastest floating-point type that ``device`` supports natively."""
    if device.type == "cuda":
        return torch.float16
    return torch.bfloat16 if _has_bfloat16(device) else torch.float32


def enable_mixed_precision(device: torch.device) -> torch.autocast:
    """Return an autocast context for bfloat16, disabled unless ``device`` supports it natively."""
    device_type = "cuda" if device.type == "cuda" else "cpu"
    return torch.autocast(device_type, torch.bfloat16, enabled=_has_bfloat16(device))


def _has_bfloat16(device: torch.device) -> bool:
    """Return whether ``device`` computes in bfloat16 without emulation, which is slow."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


def raise_mmap_threshold() -> None:
    """Make glibc reuse freed tensor memory, which saves a tenth of inference time on Linux.

    Freeing a block of under 32 MB raises the dynamic mmap threshold to its size (see mallopt(3)).
    Layer outputs then no longer need newly mapped pages.
    """
    torch.empty(30 * 2**20, dtype=torch.uint8)


def get_device_name(device: torch.device) -> str:
    """Return a display name for ``device``, such as "CPU" or "GPU (NVIDIA H100)"."""
    if device.type == "cuda":
        return f"GPU ({torch.cuda.get_device_name(device)})"
    return "Apple GPU" if device.type == "mps" else "CPU"


@contextmanager
def translate_memory_errors(device: torch.device) -> Iterator[None]:
    """Raise `ModelError` in place of any out-of-memory error on ``device``."""
    try:
        yield
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise ModelError(
            f"The {get_device_name(device)} ran out of memory. Close other programs, "
            "or choose another device."
        ) from error


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether ``error`` reports a failed memory allocation on any device."""
    # Only CUDA has an exception class for this. The CPU and MPS backends raise RuntimeError.
    phrases = ("out of memory", "can't allocate memory", "not enough memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and any(phrase in str(error) for phrase in phrases)
    )
