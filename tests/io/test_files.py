from pathlib import PureWindowsPath

from hypothesis import given
from hypothesis import strategies as st

from subbasal.io import files


@given(st.text() | st.sampled_from(["..", "../x", "CON", "nul.txt", "a.", "C:\\x", "角" * 200]))
def test_sanitize_file_name_returns_portable_path_component(name):
    file_name = files.sanitize_file_name(name)
    assert PureWindowsPath(file_name).parts == (file_name,)
    assert file_name.split(".")[0].lower() not in ("", "con", "nul")
    assert file_name[-1] not in ". "
    assert len(file_name.encode()) < 200


def test_write_atomically_retries_after_permission_error(tmp_path, monkeypatch):
    replace, pending_errors = files.os.replace, [PermissionError(), PermissionError()]

    def replace_or_fail(source, target):
        if pending_errors:
            raise pending_errors.pop()
        replace(source, target)

    monkeypatch.setattr(files.os, "replace", replace_or_fail)
    files.write_atomically(tmp_path / "file", b"new")
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"new")]
