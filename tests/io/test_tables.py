import pytest
from helpers import read_rows

from subbasal.io.tables import read_table, write_table


@pytest.mark.parametrize("name", ["=1+1", "+x", "-x", "@x", "'=x"])
def test_write_table_escapes_formulas_and_read_table_restores_them(tmp_path, name):
    write_table(tmp_path / "t.csv", ("stack", "value"), [{"stack": name, "value": -1.5}])
    assert read_rows(tmp_path / "t.csv") == [{"stack": f"'{name}", "value": "-1.5"}]
    assert read_table(tmp_path / "t.csv", "stack") == {2: {"stack": name, "value": "-1.5"}}


def test_write_table_writes_byte_order_mark(tmp_path):
    write_table(tmp_path / "t.csv", ("stack",), [{"stack": "Zoë"}])
    assert (tmp_path / "t.csv").read_bytes() == "\ufeffstack\r\nZoë\r\n".encode()
