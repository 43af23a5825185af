from datetime import datetime

import openpyxl
import pytest
from helpers import generate_noise, read_rows, run_cli, save_frames

SHEETS = {
    "plain": "stack,patient,eye,visit\nscan,007,OD,1\n",
    "semicolons and a mark": "\ufeffStack;PATIENT;Eye;Visit\r\nscan;007;R;1\r\n",
    "a title and empty rows": (
        "Stacks, checked;;;\n\nvisit;eye;patient;stack\n;;;\n 1 ; right ;007;SCAN\n\n"
    ),
    "tabs and other columns": "stack\tnote\tpatient\teye\tvisit\nscan\tgood, flat\t007\tod\t1\n",
}


def get_assignment(study):
    record = study.list_records()[0]
    return record.patient, record.eye, record.visit


@pytest.mark.parametrize("text", SHEETS.values(), ids=SHEETS)
def test_assign_reads_excel_csv_dialects(study, tmp_path, text):
    (tmp_path / "sheet.csv").write_bytes(text.encode())
    run_cli("assign", study.path, tmp_path / "sheet.csv")
    assert get_assignment(study) == ("007", "OD", "1")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"stack,patient\nscam,007\n", "row 2: the study has no stack 'scam'"),
        (b"stack,eye\nscan,both\n", "'both' is not an eye"),
        (b"stack,patient\nscan,1\nscan,2\n", "listed twice"),
        (b"stack,patient\nscan,Doe, J\n", "more cells"),
        ("stack,patient\nscan,Zoë\n".encode("cp1252"), "CSV UTF-8"),
        (b"name,patient\nscan,007\n", "no header row"),
    ],
)
def test_assign_names_sheet_error_and_changes_nothing(study, tmp_path, content, cause):
    (tmp_path / "sheet.csv").write_bytes(content)
    assert cause in run_cli("assign", study.path, tmp_path / "sheet.csv", exit_code=1).stderr
    assert get_assignment(study) == ("", "", "")


def test_template_lists_stacks_and_keeps_existing_file(study, tmp_path):
    run_cli("assign", study.path, tmp_path / "sheet.csv", "--template")
    assert read_rows(tmp_path / "sheet.csv") == [
        {"stack": "scan", "patient": "", "eye": "", "visit": "", "diagnosis": ""}
    ]
    assert (
        "already exists"
        in run_cli("assign", study.path, tmp_path / "sheet.csv", "--template", exit_code=1).stderr
    )


@pytest.fixture
def two_stacks(study, tmp_path):
    run_cli("segment", save_frames(tmp_path / "later", [generate_noise()]), "--out", study.path)
    return study


def assign_text(study, text, status=0):
    (sheet := study.path.with_name("sheet.csv")).write_text(text)
    return run_cli("assign", study.path, sheet, exit_code=status).stderr


@pytest.mark.parametrize(
    "header",
    [
        "Stack,Patient ID,Laterality,Visit date",
        "Stack name,subject_id,Eye (OD/OS),Timepoint",
        "STACK,Participant No.,Side,Visit #",
    ],
)
def test_assign_reads_header_synonyms(study, header):
    assign_text(study, f"{header}\nscan,007,right,1\n")
    assert get_assignment(study) == ("007", "OD", "1")


def test_assign_prefers_exact_header_and_keeps_other_columns(study):
    assign_text(study, "stack,Visit date,patient,eye,visit,Age\nscan,2027-01-07,007,R,1,54\n")
    assert get_assignment(study) == ("007", "OD", "1")
    assert study.list_records()[0].metadata == {"Visit date": "2027-01-07", "Age": "54"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stack,patient,eye,Termin\nscan,A,OD,1\nlater,A,OD,2\n", "column 'Termin'"),
        ("stack,patient,eye,\nscan,A,OD,1\nlater,A,OD,2\n", "column 'column 4'"),
        ("stack,patient,eye,date,timepoint\nscan,A,OD,1,1\n", "could both be the visit"),
        ('stack,eye,patient\nscan,OD,"A\nlater,OD,B\n', "row 2: a quotation mark"),
        ("stack,patient,eye\nscan,#N/A,OD\nlater,#N/A,OD\n", "identifies no patient"),
        ("stack,patient,eye\nscan,1.23E+11,OD\nlater,1.23E+11,OD\n", "identifies no patient"),
        ("stack,patient,eye\nscan,n.a.,OD\nlater,missing,OD\n", "identifies no patient"),
        ("stack,patient,eye,visit,Site\nscan,1,OD,1,A\nlater,1,OS,1,B\n", "column 'Site'"),
        ("stack,patient,eye,diagnosis\nscan,1,OD,A\nlater,1,OD,B\n", "their diagnosis"),
        ("stack,patient,eye,visit,Date\nscan,1,OD,x,2025\nlater,1,OD,x,2027\n", "column 'Date'"),
        ("stack,patient,Date (birth),Month\nscan,1,1950,0\nlater,1,1950,6\n", "column 'Month'"),
        ("stack,patient,eye,visit\nscan,A,OD,?\nlater,A,OD,?\n", "identifies no visit"),
    ],
)
def test_assign_refuses_sheet_that_would_pool_by_guess(two_stacks, text, cause):
    assert cause in assign_text(two_stacks, text, status=1)
    assert [record.patient for record in two_stacks.list_records()] == ["", ""]


def test_assign_reads_workbook_with_merged_cells_dates_and_padded_codes(two_stacks, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Cover sheet"])
    sheet = workbook.create_sheet()
    sheet.append(["Stack", "Patient", "Eye", "Visit"])
    sheet.append(["scan", 7, "R", datetime(2027, 1, 7)])
    sheet.append(["later", None, "L", 2])
    sheet["B2"].number_format = "000"
    sheet.merge_cells("B2:B3")
    workbook.save(tmp_path / "sheet.xlsx")
    run_cli("assign", two_stacks.path, tmp_path / "sheet.xlsx")
    actual = [(record.patient, record.eye, record.visit) for record in two_stacks.list_records()]
    assert actual == [("007", "OD", "2027-01-07"), ("007", "OS", "2")]


def test_remove_takes_stack_out_of_tables_until_restored(two_stacks, tmp_path):
    for options, expected in (([], ["scan"]), (["--restore"], ["scan", "later"])):
        run_cli("remove", two_stacks.path, "later", *options)
        run_cli("measure", two_stacks.path, "--out", tmp_path / "tables")
        assert [row["stack"] for row in read_rows(tmp_path / "tables/eyes.csv")] == expected


def test_assign_checks_visits_across_sheets(two_stacks):
    assign_text(two_stacks, "stack,patient,eye,Month\nscan,A,OD,0\n")
    assert "column 'Month'" in assign_text(
        two_stacks, "stack,patient,eye,Month\nlater,A,OD,12\n", 1
    )


def test_assign_skips_hidden_worksheet_and_refuses_two_visible_ones(study, tmp_path):
    workbook = openpyxl.Workbook()
    for patient in ("obsolete", "007"):
        sheet = workbook.create_sheet(patient)
        sheet.append(["stack", "patient"])
        sheet.append(["scan", patient])
    workbook.save(path := tmp_path / "sheet.xlsx")
    assert "several worksheets" in run_cli("assign", study.path, path, exit_code=1).stderr
    workbook["obsolete"].sheet_state = "hidden"
    workbook.save(path)
    run_cli("assign", study.path, path)
    assert study.list_records()[0].patient == "007"
