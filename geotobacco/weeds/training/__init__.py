"""What the training loop needs for weed models and upscalers. It needs PyTorch."""
