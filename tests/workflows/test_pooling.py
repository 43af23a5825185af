from subbasal import Metrics
from subbasal.study.records import Status
from subbasal.workflows.pooling import FrameMetrics, pool_eye


def create_frame(length_mm, digest, status=Status.APPROVED, *, is_whorl=False, is_selected=True):
    metrics = Metrics(plexus_area_mm2=0.125, nerve_length_mm=length_mm)
    return FrameMetrics(
        metrics=metrics, digest=digest, status=status, is_whorl=is_whorl, is_selected=is_selected
    )


FRAMES = [
    create_frame(1, "a"),
    create_frame(2, "b", Status.PREDICTED),
    create_frame(4, "c", Status.REJECTED),
    create_frame(8, "d", is_selected=False),
    create_frame(16, "e", is_whorl=True),
    create_frame(16, "e", is_whorl=True, is_selected=False),
    create_frame(32, "f", is_whorl=True, is_selected=False),
]


def test_pool_eye_uses_selected_central_frames():
    pooled = pool_eye(FRAMES)
    assert (pooled.metrics.cnfl_mm_per_mm2, pooled.approved_count) == (3 / 0.25, 1)


def test_pool_eye_uses_each_distinct_whorl_frame():
    assert pool_eye(FRAMES, "whorl").metrics.nerve_length_mm == 48
