"""Write sample_data/scan.tif: a simulated sequence, followed by a short depth volume."""

from pathlib import Path

import numpy as np
import tifffile

from subbasal.simulation import simulate_sequence, simulate_volume
from subbasal.simulation.nerves import NerveStyle

NERVE_STYLE = NerveStyle(
    trunks_per_frame=5,
    whorl=False,
    tortuosity=0.8,
    branches_per_100_px=0.7,
    branch_angle=0.9,
    sigma=1.3,
    contrast=1.6,
    beading=0.25,
)
SEED = 7

frames = [
    *simulate_sequence(SEED, 9, max_offset_px=220, nerve_style=NERVE_STYLE, neuroma_count=3),
    *simulate_volume(SEED, 3, depths_um=(-7, 11), nerve_style=NERVE_STYLE),
]
tifffile.imwrite(
    Path(__file__).parents[1] / "sample_data" / "scan.tif",
    np.stack([frame.image for frame in frames]),
    photometric="minisblack",
    compression="zlib",
    predictor=True,
)
