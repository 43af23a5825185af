"""Weight tying that makes a `GaborUNet` equivariant to quarter turns and reflections.

One patch then trains what its eight transformed copies would. The architecture does not change:
averaging the tied weights and their gradients turns its convolutions into group convolutions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice

import torch
from torch import Tensor, nn

from subbasal.models.unet import CLASS_COUNT, GaborUNet

Permutation = Tensor
"""For each index, the index that holds the same value once the image is transformed."""

_GROUP_ORDER = 8


@dataclass(frozen=True)
class _GroupGenerator:
    """One generator of the dihedral group. Angles are in full turns."""

    transform_image: Callable[[Tensor], Tensor]
    transform_angle: Callable[[Tensor], Tensor]

    def permute_directions(self, count: int, *, period: float, offset: float = 0) -> Permutation:
        """Permute ``count`` channels whose directions are evenly spaced over ``period`` turns."""
        angles = self.transform_angle((torch.arange(count) + offset) * period / count)
        return (angles * count / period - offset).round().long() % count

    def permute_hidden_channels(self, width: int) -> Permutation:
        """Mix directed, undirected and invariant channels, for edges, lines and blobs."""
        half_order = _GROUP_ORDER // 2
        representations = (
            self.permute_directions(_GROUP_ORDER, period=1),
            _concatenate(self.permute_directions(half_order, period=0.5), torch.arange(half_order)),
            self.permute_directions(_GROUP_ORDER, period=1, offset=0.5),
            self.permute_directions(_GROUP_ORDER, period=0.5),
        )
        return _concatenate(*islice(cycle(representations), width // _GROUP_ORDER))

    def permute_pixels(self, side: int) -> Permutation:
        return self.transform_image(torch.arange(side**2).view(side, side)).flatten().argsort()

    def permute_kernel(self, kernel: Tensor, axis_0: Permutation, axis_1: Permutation) -> Tensor:
        indices = self.transform_image(torch.arange(kernel.numel()).view(kernel.shape))
        return indices[axis_0.argsort()][:, axis_1.argsort()].flatten()


_ROTATION = _GroupGenerator(lambda image: image.rot90(1, (-2, -1)), lambda angle: angle + 0.25)
_REFLECTION = _GroupGenerator(lambda image: image.flip(-2), torch.neg)


class EquivarianceConstraint:
    """Projects ``network`` onto its equivariant weights, and freezes its Gabor orientations."""

    def __init__(self, network: GaborUNet) -> None:
        config = network.config
        if (
            config.smooth
            or (config.gabor_size - config.stride) % 2
            or config.gabor_filters % 4
            or any(width % _GROUP_ORDER for width in config.widths)
        ):
            raise ValueError(
                "equivariance needs smooth=False, an even gabor_size - stride, gabor_filters "
                f"divisible by 4 and widths divisible by {_GROUP_ORDER}, got {config}."
            )
        network.gabor.orientation.requires_grad_(False)
        reflections = dict(_iterate_permutations(network, _REFLECTION))
        self._orbits = {
            tensor: _find_orbits(rotation, reflections[tensor], tensor.device)
            for tensor, rotation in _iterate_permutations(network, _ROTATION)
        }
        self.project_weights()

    def project_gradients(self) -> None:
        for tensor, orbits in self._orbits.items():
            if tensor.grad is not None:
                _average_orbits(tensor.grad, *orbits)

    def project_weights(self) -> None:
        for tensor, orbits in self._orbits.items():
            _average_orbits(tensor.data, *orbits)


def _iterate_permutations(
    network: GaborUNet, generator: _GroupGenerator
) -> Iterator[tuple[Tensor, Permutation]]:
    """Yield each tensor of ``network``, with the permutation under which it must be invariant."""
    config = network.config
    pixels = generator.permute_pixels(config.stride)
    filters = generator.permute_directions(config.gabor_filters, period=0.5)
    levels = [generator.permute_hidden_channels(width) for width in config.widths]
    yield network.gabor.frequency, filters
    for encoder, inputs, outputs in zip(
        network.encoders, [_concatenate(pixels, filters), *levels], levels, strict=False
    ):
        yield from _iterate_block_permutations(encoder, inputs, outputs, generator)
    for upsampler, decoder, inputs, outputs in zip(
        network.enlargers, network.decoders, levels[::-1], levels[-2::-1], strict=False
    ):
        weight, bias = upsampler.parameters()
        yield from ((weight, generator.permute_kernel(weight, inputs, outputs)), (bias, outputs))
        decoder_inputs = _concatenate(outputs, outputs)
        yield from _iterate_block_permutations(decoder, decoder_inputs, outputs, generator)
    weight, bias = network.head.parameters()
    logits = _concatenate(*[pixels] * CLASS_COUNT)
    yield from ((weight, generator.permute_kernel(weight, logits, levels[0])), (bias, logits))


def _iterate_block_permutations(
    block: nn.Module, inputs: Permutation, outputs: Permutation, generator: _GroupGenerator
) -> Iterator[tuple[Tensor, Permutation]]:
    for tensor in (*block.parameters(), *block.buffers()):
        if tensor.ndim == 4:
            yield tensor, generator.permute_kernel(tensor, outputs, inputs)
            inputs = outputs
        elif tensor.ndim == 1:
            yield tensor, outputs


def _concatenate(*permutations: Permutation) -> Permutation:
    offsets = torch.tensor([0, *map(len, permutations)]).cumsum(0)
    return torch.cat([offset + part for offset, part in zip(offsets, permutations, strict=False)])


def _find_orbits(
    rotation: Permutation, reflection: Permutation, device: torch.device
) -> tuple[Tensor, Tensor]:
    """Return the orbit index of each value, and the size of each orbit."""
    representatives = torch.arange(len(rotation))
    for permutation in (rotation, rotation[rotation], reflection):
        representatives = representatives.minimum(representatives[permutation])
    _, indices, sizes = representatives.to(device).unique(return_inverse=True, return_counts=True)
    return indices, sizes


def _average_orbits(tensor: Tensor, orbit_indices: Tensor, orbit_sizes: Tensor) -> None:
    sums = tensor.new_zeros(len(orbit_sizes)).index_add_(0, orbit_indices, tensor.flatten())
    tensor.copy_((sums / orbit_sizes).index_select(0, orbit_indices).view(tensor.shape))
