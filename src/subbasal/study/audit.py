"""The audit log: who changed what in a study, and when."""

import hashlib
import platform
from pathlib import Path

from pydantic import JsonValue

from subbasal.io.user_data import get_default_grader
from subbasal.study.records import AuditEvent

AuditDetails = dict[str | None, dict[str, JsonValue]]


def append_audit_events(study_directory: Path, action: str, details_by_stack: AuditDetails) -> None:
    """Log ``action`` once for each stack id; the key None stands for the whole study."""
    user = get_default_grader()
    lines = [
        AuditEvent(user=user, action=action, stack=stack_id, details=details).model_dump_json()
        for stack_id, details in details_by_stack.items()
    ]
    # One file for each computer and user, so that sync tools never see a conflict.
    writer_id = hashlib.sha256(f"{platform.node()}\0{user}".encode()).hexdigest()[:12]
    path = study_directory / "audit" / f"{writer_id}.jsonl"
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as file:
        file.write("".join(f"{line}\n" for line in lines).encode())
