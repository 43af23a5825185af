"""The AC-GAN of Zemborain et al. (2023), which generates patches of a given layer for AAR-Net."""

from collections.abc import Iterator
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn import functional

from subbasal.models.unet import CLASS_COUNT, normalize_brightness
from subbasal.training.datasets import Batch, PatchSampler

PATCH_SIZE_PX = 192
LEARNING_RATE = 0.002
LATENT_SIZE = 100
TEXTURE_WEIGHT = 40.0
_INITIAL_SIZE_PX = PATCH_SIZE_PX // 8
_CONDITION_SIZE = 3 * CLASS_COUNT
_CONDITION_POOL_SIZE = 400
_TEXTURE_SCALES = (1, 2, 4)
_TEXTURE_PROJECTION_COUNT = 24
_TEXTURE_WINDOW_PX = 6
_TEXTURE_WINDOWS_PER_AXIS = 22


def _initialize_weights(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d | nn.Linear):
        nn.init.normal_(module.weight, std=0.02)


class _UpsamplingBlock(nn.Module):
    """Doubles the resolution. The conditions set the gain, the offset and the noise scale."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm2d(in_channels, affine=False)
        self.style = nn.Parameter(0.2 * torch.randn(_CONDITION_SIZE, 3 * in_channels))
        self.convolution = nn.Conv2d(
            in_channels, out_channels, kernel_size, padding=kernel_size // 2
        )

    def forward(self, features: Tensor, conditions: Tensor, rng: Generator) -> Tensor:
        gain, offset, noise_scale = (conditions @ self.style)[:, :, None, None].chunk(3, dim=1)
        features = functional.leaky_relu(self.norm(features) * (1 + gain) + offset, 0.2)
        features = functional.interpolate(features, scale_factor=2)
        noise = torch.randn(features[:, :1].shape, generator=rng, device=rng.device)
        return self.convolution(torch.addcmul(features, noise_scale, noise))


class PatchGenerator(nn.Module):
    """The generator. It injects noise at each scale, since a dense layer cannot produce speckle.

    Parameters
    ----------
    width
        The base channel count.
    """

    usual_orders: Tensor
    """Conditions of real patches, from which `create_sampler` draws. The name is a stored key."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.dense = nn.Linear(LATENT_SIZE + _CONDITION_SIZE, 2 * width * _INITIAL_SIZE_PX**2)
        self.enlargers = nn.ModuleList(
            [
                _UpsamplingBlock(2 * width, 2 * width, 5),
                _UpsamplingBlock(2 * width, width // 2, 3),
                _UpsamplingBlock(width // 2, 1, 3),
            ]
        )
        self.register_buffer("usual_orders", torch.zeros(_CONDITION_POOL_SIZE, _CONDITION_SIZE))
        self.apply(_initialize_weights)

    def forward(self, conditions: Tensor, rng: Generator) -> Tensor:
        """Return one patch for each row of ``conditions``, as grey values from 0 to 255."""
        noise = torch.randn(len(conditions), LATENT_SIZE, generator=rng, device=rng.device)
        features = self.dense(torch.cat([noise, conditions], dim=1))
        features = features.view(len(conditions), _INITIAL_SIZE_PX, _INITIAL_SIZE_PX, -1).movedim(
            3, 1
        )
        for upsample in self.enlargers:
            features = upsample(features, conditions, rng)
        return 127.5 * (torch.tanh(features) + 1)

    def create_sampler(self) -> PatchSampler:
        """Return a sampler of generated patches, conditioned like the real training patches."""

        @torch.no_grad()
        def sample_patches(patch_count: int, patch_size: int, rng: Generator) -> Batch:
            indices = torch.randint(
                _CONDITION_POOL_SIZE, (patch_count,), generator=rng, device=rng.device
            )
            conditions = self.usual_orders[indices]
            class_bits = (1 << _get_layer_indices(conditions)).to(torch.uint8)
            targets = class_bits[:, None, None].expand(-1, patch_size, patch_size)
            return self.eval()(conditions, rng)[:, :, :patch_size, :patch_size], targets

        return sample_patches


def _compute_conditions(images: Tensor, targets: Tensor) -> Tensor:
    """Return each patch's one-hot layer, and that vector scaled by brightness and by contrast."""
    # Conditioned only on the layer, the generator would blend blank frames with fringes.
    layers = functional.one_hot(targets[:, 0, 0].float().log2().round().long(), CLASS_COUNT)
    brightness = torch.log((images.mean(dim=(1, 2, 3)) + 4) / 70)
    contrast = torch.log(2 * normalize_brightness(images, 0).std(dim=(1, 2, 3)) + 0.1)
    return torch.cat([layers, layers * brightness[:, None], layers * contrast[:, None]], dim=1)


def _get_layer_indices(conditions: Tensor) -> Tensor:
    return conditions[:, :CLASS_COUNT].argmax(dim=1)


class Discriminator(nn.Module):
    """Predicts whether a patch is real, and its layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.blocks = nn.Sequential(
            *(
                nn.Sequential(
                    nn.Conv2d(in_channels, out_channels, 4, 2, 1),
                    nn.LeakyReLU(0.2),
                    nn.Dropout2d(0.02),
                    nn.BatchNorm2d(out_channels),
                )
                for in_channels, out_channels in pairwise(
                    (1, width, 2 * width, 2 * width, 4 * width)
                )
            )
        )
        self.adversarial_head = nn.Linear(4 * width, 1)
        self.layer_head = nn.Linear(4 * width, CLASS_COUNT)
        self.apply(_initialize_weights)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of being real, shape (n,), and of each layer, shape (n, 4)."""
        features = self.blocks(normalize_brightness(images, 0.25)).mean(dim=(2, 3))
        return self.adversarial_head(features)[:, 0], self.layer_head(features)


def train_gan(
    generator: PatchGenerator,
    sampler: PatchSampler,
    step_count: int,
    batch_size: int,
    rng: Generator,
) -> Iterator[None]:
    """Train ``generator`` in place, and yield after each step.

    Parameters
    ----------
    generator
        The generator, on the device of ``rng``.
    sampler
        Provides real patches of a single layer each.
    step_count
        The number of steps. The learning rate is halved after each quarter of them.
    batch_size
        The number of real patches, and of generated patches, in a step.
    rng
        The source of the patches' randomness.
    """
    discriminator = Discriminator(generator.width).to(rng.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    parameters = [list(network.parameters()) for network in (discriminator, generator)]
    optimizer = torch.optim.Adam(
        [*parameters[0], *parameters[1]], LEARNING_RATE, betas=(0.5, 0.999)
    )
    for condition_batch in generator.usual_orders.split(20):
        condition_batch.copy_(
            _compute_conditions(*sampler(len(condition_batch), PATCH_SIZE_PX, rng))
        )
    for step in range(step_count):
        images, targets = sampler(batch_size, PATCH_SIZE_PX, rng)
        conditions = _compute_conditions(images, targets)
        generated = generator.train()(conditions, rng)
        # In separate batches, batch norm would hide differences between real and generated patches.
        adversarial_logits, layer_logits = discriminator(torch.cat([images, generated]))
        real_logits, generated_logits = adversarial_logits.chunk(2)
        classification_loss = functional.cross_entropy(
            layer_logits, _get_layer_indices(conditions).repeat(2)
        )
        discriminator_loss = (
            functional.softplus(-real_logits) + functional.softplus(generated_logits)
        ).mean()
        generator_loss = functional.softplus(-generated_logits).mean()
        texture_loss = TEXTURE_WEIGHT * compute_texture_distance(generated, images, rng)
        optimizer.zero_grad()
        (discriminator_loss + classification_loss).backward(inputs=parameters[0], retain_graph=True)
        (generator_loss + classification_loss + texture_loss).backward(inputs=parameters[1])
        optimizer.param_groups[0]["lr"] = LEARNING_RATE / 2 ** (4 * step // step_count)
        optimizer.step()
        yield


def compute_texture_distance(generated: Tensor, real: Tensor, rng: Generator) -> Tensor:
    """Return the sliced Wasserstein distance between the small windows of paired patches.

    This loss trains the generator while the discriminator cannot yet tell speckle from a cell
    mosaic.
    """
    normalized = normalize_brightness(torch.cat([generated, real]), 0.25)
    distances = []
    for scale in _TEXTURE_SCALES:
        shape = _TEXTURE_PROJECTION_COUNT, 1, _TEXTURE_WINDOW_PX, _TEXTURE_WINDOW_PX
        directions = torch.randn(shape, generator=rng, device=rng.device) / _TEXTURE_WINDOW_PX
        downscaled = functional.avg_pool2d(normalized, scale)
        # An odd stride samples every phase of the generator's upsampled blocks.
        projections = functional.conv2d(
            downscaled, directions, stride=PATCH_SIZE_PX // scale // _TEXTURE_WINDOWS_PER_AXIS | 1
        )
        generated_quantiles, real_quantiles = projections.flatten(2).sort().values.chunk(2)
        distances.append((generated_quantiles - real_quantiles).abs().mean())
    return torch.stack(distances).mean()
