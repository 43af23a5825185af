from dataclasses import replace

import numpy as np
import torch

import subbasal
import train
from dataset import PairDataset, align_pairs, simulate_pair
from equivariance import EquivarianceConstraint
from muon import orthogonalize_matrix
from subbasal.models.model import Model
from subbasal.models.registry import find_model, read_card
from subbasal.models.unet import GaborUNet


def test_train_default_model_writes_usable_model(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "PAIR_COUNT", 2)
    monkeypatch.setattr(train, "VALIDATION_FRAME_COUNT", 2)
    for name in ("LAYER_ROUNDS", "STRUCTURE_ROUNDS"):
        configs = [
            replace(config, step_count=2, pairs_per_batch=2, patch_size=64)
            for config in getattr(train, name)
        ]
        monkeypatch.setattr(train, name, configs)
    # The tracer's layer network has no fold output.
    initial_model = Model.load(find_model("default"))
    (layer_network,) = Model.load(find_model("tracer")).networks["layers"]
    initial_model.networks["layers"] = [layer_network]
    initial_model.card.designs["layers"] = layer_network.config
    initial_model.save(tmp_path / "initial")
    train.train_default_model(tmp_path / "initial", tmp_path)
    image = simulate_pair(0, 0).planes[0, 0]
    assert subbasal.segment(image, model=tmp_path).layers.shape == image.shape
    card, shipped_card = read_card(tmp_path), read_card(find_model("default"))
    assert (card.designs, card.clean_up) == (shipped_card.designs, shipped_card.clean_up)


def test_equivariance_constraint_commutes_with_rotation_and_reflection():
    torch.manual_seed(0)
    network = GaborUNet(read_card(find_model("default")).designs["structures"]).eval()
    image = 255 * torch.rand(1, 1, 64, 64)

    @torch.no_grad()
    def compute_errors():
        transforms = (lambda tensor: tensor.rot90(1, (2, 3)), lambda tensor: tensor.flip(3))
        return np.array(
            [
                (network(transform(image)) - transform(network(image))).abs().max()
                for transform in transforms
            ]
        )

    assert (compute_errors() > 0.1).all()
    EquivarianceConstraint(network)
    assert (compute_errors() < 1e-3).all()


def test_align_pairs_matches_pixels_of_sampled_patches():
    pair = simulate_pair(0, 0)
    pair.planes[1] = np.random.default_rng(0).integers(4, size=pair.planes.shape[2:])
    dataset = PairDataset([pair], torch.device("cpu"))
    batch = dataset.sample_batch("layers", 4, 64, torch.Generator().manual_seed(0))
    assert torch.equal(*align_pairs(batch.structures))
    assert not torch.equal(*batch.structures.chunk(2))


def test_orthogonalize_matrix_keeps_singular_vectors():
    generator = torch.Generator().manual_seed(0)
    left, right = (torch.linalg.qr(torch.randn(side, 4, generator=generator)).Q for side in (4, 30))
    update = orthogonalize_matrix(left @ torch.diag(torch.tensor([9, 3, 1, 0.1])) @ right.T)
    assert torch.allclose(left.T @ update @ right, torch.eye(4), atol=0.35)
