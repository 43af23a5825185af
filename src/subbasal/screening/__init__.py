"""Screening for microneuromas (Koseoglu et al. 2025, doi:10.1038/s41746-025-01577-3)."""
