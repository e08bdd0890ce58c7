"""Any decoder of segmentation-models-pytorch (smp) on any encoder of smp, timm or `vmamba`."""

import warnings
from functools import cache
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from geotobacco.core.errors import Refusal
from geotobacco.nets import vmamba
from geotobacco.nets.pretrained import safetensors_only

#: The side of the tobacco paper's patches.
PATCH_PX = 256
_ONNX_BYTES = 2_000_000_000
DECODERS = {
    "unet": "Unet",
    "unet++": "UnetPlusPlus",
    "fpn": "FPN",
    "deeplabv3": "DeepLabV3",
    "deeplabv3+": "DeepLabV3Plus",
    "manet": "MAnet",
    "upernet": "UPerNet",
    "linknet": "Linknet",
    "pspnet": "PSPNet",
    "pan": "PAN",
    "segformer": "Segformer",
    "dpt": "DPT",
}
#: smp's names for encoders that are taken from timm, whose weights are the better kept.
FROM_TIMM = {f"resnet{depth}": f"tu-resnet{depth}" for depth in (18, 34, 50, 101, 152)} | {
    "efficientnet-b5": "tu-efficientnet_b5.sw_in12k_ft_in1k",
    # timm's default weights for this one are for non-commercial use.
    "resnext101_32x8d": "tu-resnext101_32x8d.tv2_in1k",
}


def is_encoder(name: str) -> bool:
    """Only listed names count, since timm reads others as addresses and paths."""
    if name.startswith("tu-"):
        return name[3:] in timm.list_models() or name[3:] in timm.list_pretrained()
    return name in _smp().encoders.encoders


def smp_pair(decoder: str, encoder: str, bands: int, classes: int, pretrained: bool) -> nn.Module:
    encoder = FROM_TIMM.get(encoder, encoder)
    options: dict[str, Any] = {"encoder_weights": "imagenet" if pretrained else None}
    if encoder.startswith("tu-"):
        if pretrained:
            options = {"encoder_weights": True} | safetensors_only(encoder[3:])
        if getattr(timm.get_pretrained_cfg(encoder[3:]), "fixed_input_size", False):
            options["img_size"] = PATCH_PX
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They advise on arguments that users cannot set here.
        build = getattr(_smp(), DECODERS[decoder])
        net = build(encoder, in_channels=bands, classes=classes, **options)
    for parent in list(net.decoder.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, nn.AdaptiveAvgPool2d) and layer.output_size not in (1, (1, 1)):
                cells: Any = layer.output_size
                setattr(parent, name, _PyramidPool(cells if isinstance(cells, int) else cells[0]))
    if decoder == "pspnet":
        pyramid = net.decoder.psp
        pyramid.blocks = nn.ModuleList(_PspBlock(block.pool) for block in pyramid.blocks)
    return _InPatches(net) if "img_size" in options else net


@cache
def check_pair(decoder: str, encoder: str) -> None:
    """smp has no list of the pairs that work, so this one is built and run."""
    try:
        with torch.random.fork_rng([]), torch.device("cpu"), torch.no_grad():
            net = smp_pair(decoder, encoder, 3, 2, False).eval()
            if sum(tensor.nbytes for tensor in net.state_dict().values()) > _ONNX_BYTES:
                raise ValueError("its weights are over the 2 GB that an ONNX file holds")
            shape = net(torch.zeros(1, 3, 128, 128)).shape
            if shape != (1, 2, 128, 128):
                raise ValueError("its output has another size than its input")
    # The libraries say "unsupported" in all of these ways.
    except (
        ValueError,
        RuntimeError,
        TypeError,
        LookupError,
        AssertionError,
        AttributeError,
    ) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise Refusal(
            f"A {decoder} decoder cannot be built on {encoder} ({cause}). Choose another pair."
        ) from error


@cache
def _smp() -> Any:
    import segmentation_models_pytorch as smp

    for name, size in vmamba.SIZES.items():
        smp.encoders.encoders[name] = {"encoder": _VMambaEncoder, "params": {"size": size}}
    return smp


class _VMambaEncoder(vmamba.VMamba):
    """VMamba, built the way that smp builds its own encoders."""

    def __init__(self, size: vmamba.Size, depth: int, output_stride: int) -> None:
        if (depth, output_stride) != (5, 32):
            raise ValueError("VMamba cannot be shortened or dilated")
        super().__init__(size, 3)

    def set_in_channels(self, bands: int, pretrained: bool) -> None:
        self.out_channels[0] = bands
        self.patch_embed[0] = nn.Conv2d(bands, self.out_channels[2] // 2, 3, stride=2, padding=1)


class _PyramidPool(nn.Module):
    """Adaptive average pooling as two products, since ONNX has none for cells that overlap."""

    def __init__(self, cells: int) -> None:
        super().__init__()
        self.cells = cells

    def forward(self, features: Tensor) -> Tensor:
        rows, columns = (self._shares(side, features) for side in features.shape[2:])
        return rows @ features @ columns.transpose(0, 1)

    def _shares(self, side: int, like: Tensor) -> Tensor:
        starts = torch.arange(self.cells, device=like.device)[:, None] * side
        pixels = torch.arange(side, device=like.device) * self.cells
        inside = ((pixels + self.cells > starts) & (pixels < starts + side)).to(like.dtype)
        return inside / inside.sum(1, keepdim=True)


class _PspBlock(nn.Module):
    """smp's own goes around its pooling layer during export, to an operation that ONNX lacks."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, features: Tensor) -> Tensor:
        size = features.shape[2:]
        return functional.interpolate(
            self.pool(features), size, mode="bilinear", align_corners=True
        )


class _InPatches(nn.Module):
    """Lets a network whose encoder takes one size, as Swin and ViT do, take any."""

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    @property
    def encoder(self) -> nn.Module:
        return self.net.encoder

    def forward(self, pixels: Tensor) -> Tensor:
        height, width = (int(side) for side in pixels.shape[2:])
        padded = functional.pad(pixels, (0, -width % PATCH_PX, 0, -height % PATCH_PX))
        rows = [
            torch.cat([self.net(patch) for patch in row.split(PATCH_PX, dim=3)], dim=3)
            for row in padded.split(PATCH_PX, dim=2)
        ]
        return torch.cat(rows, dim=2)[..., :height, :width]
