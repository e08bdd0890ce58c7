"""VMamba (Liu et al. 2024), with the tensor names and shapes of its published v2 checkpoints.

Each ``Identity`` holds a place in the checkpoints' numbering of the layers.
"""

import math
from collections import OrderedDict
from dataclasses import dataclass

import torch
from timm.layers import DropPath, LayerNorm2d, Mlp
from torch import Tensor, nn
from torch.nn import functional

from geotobacco.nets.selective_scan import selective_scan

ROUTES = 4
_EPSILON = 1e-5


@dataclass(frozen=True)
class Size:
    width: int
    depths: tuple[int, int, int, int]
    ssm_ratio: int
    drop_path: float
    mlp_ratio: int = 4


SIZES = {
    "vmamba-nano": Size(32, (0, 1, 2, 1), 1, 0.0, mlp_ratio=2),
    "vmamba-t": Size(96, (2, 2, 8, 2), 1, 0.2),
    "vmamba-s": Size(96, (2, 2, 15, 2), 2, 0.3),
    "vmamba-b": Size(128, (2, 2, 15, 2), 2, 0.6),
}


class SS2D(nn.Module):
    """Scans the picture by rows and by columns, forwards and backwards, and sums the four."""

    def __init__(self, width: int, ratio: int) -> None:
        super().__init__()
        inner, rank = width * ratio, math.ceil(width / 16)
        self.in_proj = nn.Linear(width, inner, bias=False)
        self.conv2d = nn.Conv2d(inner, inner, 3, padding=1, groups=inner, bias=False)
        self.x_proj_weight = _uniform(ROUTES, rank + 2, inner)
        self.dt_projs_weight = _uniform(ROUTES, inner, rank)
        # As in Mamba, the steps start log-uniform from 0.001 to 0.1, after the softplus.
        steps = 10 ** torch.empty(ROUTES, inner).uniform_(-3, -1)
        self.dt_projs_bias = nn.Parameter(steps.expm1().log())
        self.A_logs = nn.Parameter(torch.zeros(ROUTES * inner, 1))
        self.Ds = nn.Parameter(torch.ones(ROUTES * inner))
        self.out_norm = nn.LayerNorm(inner)
        self.out_proj = nn.Linear(inner, width, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        grid = functional.silu(self.conv2d(self.in_proj(features).permute(0, 3, 1, 2)))
        x = _cross_scan(grid.permute(0, 2, 3, 1))
        projected = x @ self.x_proj_weight.transpose(1, 2)
        delta = (projected[..., :-2] @ self.dt_projs_weight.transpose(1, 2)).float()
        y = selective_scan(
            x,
            functional.softplus(delta + self.dt_projs_bias[:, None]),
            a=-self.A_logs.float().exp().view(ROUTES, 1, -1),
            b=projected[..., -2:-1],
            c=projected[..., -1:],
            d=self.Ds.view(ROUTES, 1, -1),
        )
        # Before the norm, the sums can be too large for half precision.
        norm, merged = self.out_norm, _cross_merge(y, *grid.shape[2:])
        weights = norm.weight.float(), norm.bias.float()
        normed = functional.layer_norm(merged, norm.normalized_shape, *weights, norm.eps)
        return self.out_proj(normed.to(grid.dtype))


def _uniform(*shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-1, 1) / math.sqrt(shape[-1]))


def _cross_scan(grid: Tensor) -> Tensor:
    """From NHWC to (N, route, length, C)."""
    forwards = torch.stack([grid.flatten(1, 2), grid.transpose(1, 2).flatten(1, 2)], dim=1)
    return torch.cat([forwards, forwards.flip(2)], dim=1)


def _cross_merge(routes: Tensor, height: int, width: int) -> Tensor:
    forwards, backwards = routes.split(2, dim=1)
    rows, columns = (forwards + backwards.flip(2)).unbind(1)
    columns = columns.view(rows.shape[0], width, height, -1)
    return rows.view(rows.shape[0], height, width, -1) + columns.transpose(1, 2)


class VSSBlock(nn.Module):
    """Takes and returns NCHW."""

    def __init__(self, width: int, size: Size, drop_path: float) -> None:
        super().__init__()
        self.norm, self.op = nn.LayerNorm(width), SS2D(width, size.ssm_ratio)
        self.norm2, self.mlp = nn.LayerNorm(width), Mlp(width, width * size.mlp_ratio)
        self.drop_path = DropPath(drop_path)
        for layer in (self.op.in_proj, self.op.out_proj, self.mlp.fc1, self.mlp.fc2):
            nn.init.normal_(layer.weight, std=0.02)

    def forward(self, features: Tensor) -> Tensor:
        features = features.permute(0, 2, 3, 1)
        features = features + self.drop_path(self.op(self.norm(features)))
        features = features + self.drop_path(self.mlp(self.norm2(features)))
        return features.permute(0, 3, 1, 2)


def _halve(inputs: int, outputs: int) -> list[nn.Module]:
    convolution = nn.Conv2d(inputs, outputs, 3, stride=2, padding=1)
    return [convolution, nn.Identity(), LayerNorm2d(outputs, eps=_EPSILON)]


class VMamba(nn.Module):
    """Returns what smp's decoders expect: the input, an empty level, and strides 4 to 32."""

    output_stride = 32

    def __init__(self, size: Size, bands: int) -> None:
        super().__init__()
        widths, half = [size.width * 2**stage for stage in range(4)], size.width // 2
        self.out_channels = [bands, 0, *widths]
        self.patch_embed = nn.Sequential(
            *_halve(bands, half), nn.Identity(), nn.GELU(), *_halve(half, size.width)
        )
        total = sum(size.depths)
        rates = (size.drop_path * block / (total - 1) for block in range(total))
        self.layers = nn.ModuleList()
        for width, depth in zip(widths, size.depths, strict=True):
            blocks = nn.Sequential(*(VSSBlock(width, size, next(rates)) for _ in range(depth)))
            halve = _halve(width, 2 * width) if width != widths[-1] else []
            downsample = nn.Sequential(nn.Identity(), *halve)
            self.layers.append(nn.Sequential(OrderedDict(blocks=blocks, downsample=downsample)))

    def forward(self, pixels: Tensor) -> list[Tensor]:
        levels, features = [pixels, pixels[:, :0, ::2, ::2]], self.patch_embed(pixels)
        for layer in self.layers:
            blocks, downsample = layer.children()
            levels.append(blocks(features))
            features = downsample(levels[-1])
        return levels
