"""Model architectures, model cards, stored weights and compute devices."""
