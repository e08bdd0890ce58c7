"""The usual U-Net (Ronneberger et al. 2015), from segmentation-models-pytorch."""

from torch import nn


def smp_unet(encoder: str, bands: int, classes: int, pretrained: bool) -> nn.Module:
    import segmentation_models_pytorch as smp

    weights = "imagenet" if pretrained else None
    return smp.Unet(encoder, encoder_weights=weights, in_channels=bands, classes=classes)
