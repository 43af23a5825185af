from contextlib import closing

import numpy as np
import pytest
from helpers import add_banner, draw_band, render_frame, save_frames

from subbasal import Structure, read_stack
from subbasal.core.labels import create_empty_labels
from subbasal.core.progress import ignore_progress
from subbasal.grading import Grader
from subbasal.grading.loading import open_scan
from subbasal.grading.tracings import FrameGeometry, load_tracings
from subbasal.imaging.banner import get_full_region
from subbasal.io.neuronj import format_tracings
from subbasal.io.scans import StreamedStack

SHAPE = (384, 384)
NERVE_POINTS = np.array([(150.0, 60), (150, 300)])
IMAGE = render_frame(draw_band(NERVE_POINTS))


@pytest.mark.parametrize(("turn_count", "offset"), [(0, (0, 0)), (2, (100, 0)), (3, (0, 100))])
@pytest.mark.parametrize("traced_on", ["scan", "scan, stored elsewhere", "copy without banner"])
def test_load_tracings_subtracts_banner_of_traced_image(tmp_path, turn_count, offset, traced_on):
    full_image = np.rot90(add_banner(np.rot90(IMAGE, -turn_count)), turn_count)
    scan = save_frames(tmp_path / "scan", [np.ascontiguousarray(full_image)])
    path = (scan if traced_on == "scan" else tmp_path) / "OD1.ndf"
    if traced_on == "copy without banner":
        save_frames(tmp_path, [IMAGE])
        path.write_text(format_tracings([NERVE_POINTS], SHAPE))
    else:
        path.write_text(format_tracings([NERVE_POINTS + offset], full_image.shape))
    stack = StreamedStack.from_stack(read_stack(scan))
    with closing(open_scan(stack, Grader("A"), ignore_progress)) as session:
        geometry = FrameGeometry(SHAPE, get_full_region(SHAPE))
        index, edit = load_tracings(session, path, 0, geometry)
    nerve_pixels = np.argwhere(
        edit(create_empty_labels(SHAPE), index).structures == Structure.NERVE
    )
    assert nerve_pixels.min(axis=0) == pytest.approx(NERVE_POINTS[0], abs=5)
    assert nerve_pixels.max(axis=0) == pytest.approx(NERVE_POINTS[1], abs=5)
