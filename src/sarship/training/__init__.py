"""Training: sampling, augmentation, losses, the trainer, export, recipes and ablation."""
