"""PyTorch modules. Their attribute names are state-dict keys in stored checkpoints."""
