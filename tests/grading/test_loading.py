from contextlib import closing

import numpy as np
import pytest

from subbasal import read_stack
from subbasal.core.progress import ignore_progress
from subbasal.grading import Grader
from subbasal.grading.loading import open_scan, resume_scan
from subbasal.io.scans import StreamedStack


@pytest.mark.parametrize("is_damaged", [False, True])
def test_resume_scan_opens_existing_study_with_intact_images(scan, is_damaged):
    stack = read_stack(scan)
    arguments = StreamedStack.from_stack(stack), Grader("A"), ignore_progress
    assert resume_scan(*arguments) is None
    with closing(open_scan(*arguments)) as session:
        study_path = session.study.path
    if is_damaged:
        next((study_path / "images").rglob("*.png")).write_bytes(b"damaged")
    with closing(resume_scan(*arguments)) as session:
        assert session.study.path == study_path
        assert np.array_equal(session.images, stack.images)
