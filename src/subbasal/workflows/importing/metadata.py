"""Applies an export's metadata to its stacks, without pooling patients of different studies."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping

from subbasal.core.results import BatchResult
from subbasal.io.files import NameAllocator
from subbasal.io.sheets import SHEET_FIELDS
from subbasal.study.record_files import copy_validated
from subbasal.study.records import ExportOrigin, StackRecord
from subbasal.study.store import StudyStore

_Identity = tuple[str, str]
"""The id of the exporting study, and a patient's name or pseudonym there."""
logger = logging.getLogger(__name__)


def assign_imported_metadata(
    study: StudyStore, origins_by_stack_id: Mapping[str, ExportOrigin], batch_result: BatchResult
) -> None:
    """Give each stack the values of its export, and record them as its origin.

    A first import fills in empty fields. A later one applies what the exporting study has changed
    since, unless the field was changed here too, which is recorded in ``batch_result``.
    """
    with study.index.edit_records() as records:
        patients = _PatientMapper(records.values())
        foreign = {
            stack_id: origin
            for stack_id, origin in origins_by_stack_id.items()
            if (origin.study_id, origin.stack_id) != (study.settings.id, stack_id)
        }
        for stack_id, origin in foreign.items():
            patients.learn_from_stack(records[stack_id], origin)
        for stack_id, origin in foreign.items():
            local_origin = copy_validated(origin, local_patient=patients.map_patient(origin))
            records[stack_id] = _update_record(records[stack_id], local_origin, batch_result)


class _PatientMapper:
    """Maps the patients of other studies to names here. A name that is taken gets a suffix."""

    def __init__(self, records: Iterable[StackRecord]) -> None:
        current_names = defaultdict(set)
        self._names: dict[_Identity, str] = {}
        taken_names = set()
        for record in records:
            taken_names.add(record.patient)
            if (origin := record.imported_from) and origin.patient:
                current_names[origin.study_id, origin.patient].add(record.patient)
                self._names[origin.study_id, origin.patient] = origin.local_patient
                taken_names.add(origin.local_patient)
        for identity, names in current_names.items():
            if len(names) == 1 and "" not in names:  # All the patient's stacks were renamed alike.
                self._names[identity] = names.pop()
        self._allocator = NameAllocator(taken_names)

    def learn_from_stack(self, record: StackRecord, origin: ExportOrigin) -> None:
        """Take the patient of a stack that the study already had as the export's patient."""
        previous = record.imported_from
        if record.patient and (previous is None or previous.patient == origin.patient):
            self._names.setdefault((origin.study_id, origin.patient), record.patient)

    def map_patient(self, origin: ExportOrigin) -> str:
        identity = origin.study_id, origin.patient
        if origin.patient and identity not in self._names:
            name = self._names[identity] = self._allocator.allocate(origin.patient)
            if name != origin.patient:
                logger.warning(
                    "Patient '%s' of another study is imported as '%s'.", origin.patient, name
                )
        return self._names[identity] if origin.patient else ""


def _update_record(
    record: StackRecord, origin: ExportOrigin, batch_result: BatchResult
) -> StackRecord:
    previous, changes = record.imported_from, {}
    for field in (*SHEET_FIELDS, "um_per_px"):
        local_field = "local_patient" if field == "patient" else field
        current, imported = getattr(record, field), getattr(origin, local_field)
        if previous is None:
            changes[field] = current or imported
        elif getattr(previous, field) != getattr(origin, field):
            if current in (getattr(previous, local_field), imported, ""):
                changes[field] = imported
            else:
                batch_result.errors.append(
                    f"{record.name}: the export changes its {field} to '{imported}', but it was "
                    f"changed to '{current}' here, which is kept. Check which is right."
                )
    return copy_validated(record, imported_from=origin, **changes)
