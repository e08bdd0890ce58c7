"""Label readers, splits and metrics, without PyTorch."""
