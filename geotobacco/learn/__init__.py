"""The training loop, export and quantization. A subject hands in data, loss and metrics."""
