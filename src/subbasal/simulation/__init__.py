"""A seeded simulator of labelled corneal confocal microscopy frames."""

from subbasal.simulation.scans import (
    Seed,
    SimulatedFrame,
    simulate_frame,
    simulate_repeated_frames,
    simulate_sequence,
    simulate_volume,
)

__all__ = [
    "Seed",
    "SimulatedFrame",
    "simulate_frame",
    "simulate_repeated_frames",
    "simulate_sequence",
    "simulate_volume",
]
