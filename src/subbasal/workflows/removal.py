"""Removes stacks from a study, and restores them. No file is deleted."""

from collections.abc import Sequence

from subbasal.core.results import BatchResult
from subbasal.io.files import NameAllocator
from subbasal.study.record_files import copy_validated
from subbasal.study.stack_index import select_records
from subbasal.study.store import StudyStore


def remove_stacks(study: StudyStore, stacks: Sequence[str]) -> BatchResult:
    """Remove ``stacks``, given by name or id: all of them, or none if one is unknown."""
    with study.index.edit_records() as records:
        selected = select_records(
            [record for record in records.values() if not record.removed], stacks
        )
        records.update(
            {record.id: copy_validated(record, removed="manually") for record in selected}
        )
    return BatchResult(stack_count=len(selected))


def restore_stacks(study: StudyStore, stacks: Sequence[str]) -> BatchResult:
    """Restore removed ``stacks``, given by name or id, with their readings."""
    with study.index.edit_records() as records:
        candidates = [
            record for record in records.values() if record.removed and record.frame_count
        ]
        allocator = NameAllocator(record.name for record in records.values() if not record.removed)
        selected = select_records(candidates, stacks, "removed stack")
        for record in selected:
            name = allocator.allocate(record.name)
            records[record.id] = copy_validated(record, removed="", name=name)
    return BatchResult(stack_count=len(selected))
