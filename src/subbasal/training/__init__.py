"""Training on arrays: datasets, augmentation, losses, the trainer, and the recipes that use it."""
