"""The patient of each stack: the assigned one, or the one that its HRT prefix implies."""

from collections import Counter
from collections.abc import Iterable

from subbasal.io.files import NameAllocator, normalize_name
from subbasal.study.records import StackRecord


def infer_patients(records: Iterable[StackRecord]) -> dict[str, str]:
    """Return a patient name for each stack id; it is empty where none is known.

    Unassigned HRT scans with one prefix are one patient only within one directory. A prefix that
    also occurs elsewhere gets its directory in front, so that equal names mean one patient.
    """
    records = list(records)
    groups = {
        record.id: (record.source or _get_directory(record), record.hrt_prefix)
        for record in records
        if record.hrt_prefix and not record.patient
    }
    assigned = {record.patient for record in records if record.patient}
    prefixes = [prefix for _, prefix in set(groups.values())]
    counts = Counter(map(normalize_name, [*prefixes, *assigned]))
    taken, names = NameAllocator(assigned), {}
    for record in records:
        if (group := groups.get(record.id)) and group not in names:
            is_unique = counts[normalize_name(record.hrt_prefix)] == 1
            directory = "" if is_unique else f"{_get_directory(record)}/"
            names[group] = taken.allocate(directory + record.hrt_prefix)
    return {
        record.id: names[groups[record.id]] if record.id in groups else record.patient
        for record in records
    }


def _get_directory(record: StackRecord) -> str:
    directory, _, last_part = record.name.rpartition("/")
    return directory if directory and last_part.startswith(f"{record.hrt_prefix}(") else record.name
