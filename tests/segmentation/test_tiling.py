import torch

from subbasal.segmentation.tiling import TILE_PX, predict_tiled


def test_predict_tiled_blend_weights_sum_to_one():
    image = torch.rand(1, 1100, 700)
    tile_shapes = []

    def predict_tiles(tiles):
        tile_shapes.append(tiles.shape[1:])
        return torch.stack([tiles, 1 - tiles, 0 * tiles, 0 * tiles], dim=1)

    assert torch.allclose(
        predict_tiled(image, predict_tiles, lambda blended: blended)[:, 0], image, atol=1e-5
    )
    assert set(tile_shapes) == {(TILE_PX, TILE_PX)}
