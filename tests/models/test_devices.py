import pytest
import torch

from subbasal import InputError
from subbasal.models import devices
from subbasal.models.devices import select_device


@pytest.fixture
def mock_cuda_cards(monkeypatch):
    def mock_cards(capabilities, architectures):
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", capabilities.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", architectures.split)

    return mock_cards


@pytest.mark.parametrize(
    ("capabilities", "architectures", "expected"),
    [
        ([(6, 1)], "sm_75 sm_80 sm_120 compute_120", "cpu"),
        ([(7, 0)], "sm_75 sm_80", "cpu"),
        ([(12, 0)], "sm_80 sm_90", "cpu"),
        ([(12, 0)], "sm_80 sm_90 compute_90", "cuda"),
        ([(8, 9)], "sm_75 sm_86", "cuda"),
        ([(10, 0)], "sm_90 sm_100", "cuda"),
        ([(6, 1), (8, 6)], "sm_75 sm_80", "cuda:1"),
        ([(9, 0)], "gfx900 gfx90a", "cuda"),
    ],
)
def test_select_device_skips_cards_without_kernels(
    mock_cuda_cards, capabilities, architectures, expected
):
    mock_cuda_cards(capabilities, architectures)
    assert str(select_device()) == expected


@pytest.mark.parametrize("requested", ["cuda", "cuda:0"])
def test_select_device_rejects_requested_card_without_kernels(mock_cuda_cards, requested):
    mock_cuda_cards([(6, 1)], "sm_75")
    with pytest.raises(InputError, match=r"no kernels .* Choose from: auto, cpu"):
        select_device(requested)


@pytest.mark.parametrize(
    ("capabilities", "dtype"),
    [
        ({"avx512_bf16": True}, torch.bfloat16),
        ({"avx512_bf16": False}, torch.float32),
        ({}, torch.float32),
    ],
)
def test_get_inference_dtype_uses_bfloat16_only_if_native(monkeypatch, capabilities, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities)
    assert devices.get_inference_dtype(torch.device("cpu")) == dtype
    with devices.enable_mixed_precision(torch.device("cpu")):
        assert (torch.eye(2) @ torch.eye(2)).dtype == dtype


@pytest.mark.parametrize(
    ("has_cuda", "has_mps", "expected"),
    [(True, True, "cuda"), (False, True, "mps"), (False, False, "cpu")],
)
def test_select_device_prefers_cuda_then_mps_then_cpu(monkeypatch, has_cuda, has_mps, expected):
    monkeypatch.setattr(devices, "_list_cuda_cards", lambda: ["cuda:0"] if has_cuda else [])
    monkeypatch.setattr(devices, "_has_kernels", lambda card: True)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: has_mps)
    assert devices.select_device().type == expected
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        devices.select_device("cuda:99")
