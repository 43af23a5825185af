"""The Gabor U-Net architecture of AAR-Net and SNP-Net (Zemborain et al., Cornea 2023; 42:1309)."""

import copy
import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from subbasal.models.model_card import UNetConfig

CLASS_COUNT = 4
FOLD_CHANNEL = CLASS_COUNT
SIDE_MULTIPLE = 64
"""Every `UNetConfig` accepts images whose height and width are multiples of this."""


def normalize_brightness(images: Tensor, brightness_fraction: float) -> Tensor:
    """Return log brightness minus its local mean, which removes uneven illumination.

    Parameters
    ----------
    images
        Grey values from 0 to 255, shape (n, 1, h, w). The sides are multiples of 16.
    brightness_fraction
        The fraction of the local mean that is not subtracted.

    Returns
    -------
    torch.Tensor
        The scaled log contrast, shape (n, 1, h, w).
    """
    log_brightness = torch.log((images + 4) / 80)
    local_mean = functional.avg_pool2d(log_brightness, 16)
    for _ in range(2):
        local_mean = functional.avg_pool2d(
            local_mean, 3, stride=1, padding=1, count_include_pad=False
        )
    background = (1 - brightness_fraction) * local_mean
    return 3 * (
        log_brightness - functional.interpolate(background, scale_factor=16, mode="bilinear")
    )


class GaborBank(nn.Module):
    """Even-symmetric Gabor filters whose only learned parameters are frequency and orientation."""

    def __init__(self, filter_count: int, kernel_size: int, stride: int) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, stride
        # An even kernel is centred on its block of pixels, an odd one on the block's first pixel.
        self.padding = (kernel_size - 1) // 2 if kernel_size % 2 else (kernel_size - stride) // 2
        filter_indices = torch.arange(filter_count)
        self.orientation = nn.Parameter(filter_indices * math.pi / filter_count)
        self.frequency = nn.Parameter(
            torch.where(filter_indices % 2 == 0, 1 / 7, 1 / 12) * 2 * math.pi
        )

    def compute_kernels(self) -> Tensor:
        """Return the filter kernels, shape (filter_count, 1, kernel_size, kernel_size)."""
        offsets = (
            torch.arange(self.kernel_size, device=self.frequency.device)
            - (self.kernel_size - 1) / 2
        )
        rows, columns = offsets[:, None], offsets[None, :]
        orientation, frequency = self.orientation[:, None, None], self.frequency[:, None, None]
        envelope = torch.exp(-(rows**2 + columns**2) / (2 * (self.kernel_size / 4) ** 2))
        carrier = torch.cos(
            frequency * (columns * torch.cos(orientation) + rows * torch.sin(orientation))
        )
        return (4 * envelope * carrier / envelope.sum())[:, None]

    def forward(self, image: Tensor) -> Tensor:
        """Return the pixels of each block and then the filter responses, as channels."""
        return functional.conv2d(
            image, self._compute_weights(), stride=self.stride, padding=self.padding
        )

    def to_convolution(self) -> nn.Conv2d:
        """Return an equivalent convolution with fixed kernels."""
        weights = self._compute_weights()
        convolution = nn.Conv2d(
            1, len(weights), self.kernel_size, self.stride, self.padding, bias=False
        )
        convolution.weight = nn.Parameter(weights)
        return convolution

    def _compute_weights(self) -> Tensor:
        """Return the identity kernels of a block's pixels, followed by the Gabor kernels."""
        # One convolution is faster than a pixel unshuffle, a convolution and a concatenation.
        block_area = self.stride**2
        identity = torch.eye(block_area, device=self.frequency.device)
        identity_kernels = identity.view(block_area, 1, self.stride, -1)
        padding = (self.padding, self.kernel_size - self.padding - self.stride) * 2
        kernels = torch.cat([functional.pad(identity_kernels, padding), self.compute_kernels()])
        return kernels.to(memory_format=torch.channels_last)


def _build_convolution_block(in_channels: int, out_channels: int) -> nn.Sequential:
    block = nn.Sequential()
    for channels in (in_channels, out_channels):
        convolution = nn.Conv2d(channels, out_channels, 3, padding=1, bias=False)
        nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        block.extend([convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)])
    return block


class _InferenceMaxPool(nn.Module):
    """2 x 2 max pooling in a third of the time of `nn.MaxPool2d`, which also records indices."""

    def forward(self, features: Tensor) -> Tensor:
        rows = features[:, :, ::2].maximum(features[:, :, 1::2])
        return rows[..., ::2].maximum(rows[..., 1::2])


class GaborUNet(nn.Module):
    """A U-Net with five levels whose first layer is a `GaborBank`.

    Parameters
    ----------
    config
        The architecture.
    """

    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.config = config
        widths = config.widths
        block_area = config.stride**2
        self.gabor = GaborBank(config.gabor_filters, config.gabor_size, config.stride)
        self.pool = nn.MaxPool2d(2)
        self.encoders = nn.ModuleList(
            _build_convolution_block(*channels)
            for channels in pairwise((block_area + config.gabor_filters, *widths))
        )
        # Attribute names are keys in stored weights.
        self.enlargers = nn.ModuleList(
            nn.ConvTranspose2d(in_channels, out_channels, 2, stride=2)
            for in_channels, out_channels in pairwise(widths[::-1])
        )
        self.decoders = nn.ModuleList(
            _build_convolution_block(2 * width, width) for width in widths[-2::-1]
        )
        output_count = CLASS_COUNT + config.fold_output
        self.head = nn.Conv2d(widths[0], output_count * (1 if config.smooth else block_area), 1)

    def forward(self, images: Tensor) -> Tensor:
        """Return the class logits of each pixel.

        Parameters
        ----------
        images
            Grey values from 0 to 255, shape (n, 1, h, w). The sides are multiples of
            `SIDE_MULTIPLE`.

        Returns
        -------
        torch.Tensor
            Logits, shape (n, 4, h, w). With ``config.fold_output`` there is a fifth channel,
            `FOLD_CHANNEL`.
        """
        contrast = normalize_brightness(images, self.config.brightness)
        features = self.gabor(contrast.to(self.head.weight.dtype))
        skips = list[Tensor]()
        for encoder in self.encoders:
            features = encoder(self.pool(features) if skips else features)
            skips.append(features)
        for upsample, decoder, skip in zip(
            self.enlargers, self.decoders, skips[-2::-1], strict=True
        ):
            features = decoder(torch.cat([upsample(features), skip], dim=1))
        logits = self.head(features)
        stride = self.config.stride
        if self.config.smooth:
            planes = logits.contiguous().float()
            return functional.interpolate(planes, scale_factor=stride, mode="bilinear")
        return functional.pixel_shuffle(logits, stride).contiguous().float()

    def optimize_for_inference(self, dtype: torch.dtype = torch.float32) -> nn.Module:
        """Return a faster copy in ``dtype``, with fixed Gabor kernels and fused batch norm."""
        network = copy.deepcopy(self).eval()
        network.add_module("gabor", self.gabor.to_convolution())
        network.add_module("pool", _InferenceMaxPool())
        for block in network.modules():
            if isinstance(block, nn.Sequential):
                for index in (0, 3):
                    block[index] = fuse_conv_bn_eval(block[index], block[index + 1])  # type: ignore[type-var,arg-type]
                    block[index + 1] = nn.Identity()
        return network.requires_grad_(False).to(dtype).to(memory_format=torch.channels_last)
