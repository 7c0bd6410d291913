import io

import openpyxl
import pytest

from plugbay.errors import RecordsError
from plugbay.records import read_records


@pytest.fixture
def timesheet():
    return {
        "type": "object",
        "properties": {
            "employee_id": {"type": "string"},
            "name": {"type": "string"},
            "date": {"type": "string", "format": "date"},
            "hours": {"type": "number"},
        },
        "required": ["employee_id", "date", "hours"],
    }


@pytest.fixture
def read(tmp_path):
    def read(content, schema=None, name="records", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_records(path, schema, **options)

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **options):
        with pytest.raises(RecordsError) as caught:
            read(*arguments, **options)
        return str(caught.value)

    return refusal


@pytest.fixture
def xlsx():
    def xlsx(rows=None, edit=lambda sheet: None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, cells in (sheets or {"Sheet": rows}).items():
            sheet = book.create_sheet(name)
            for row in cells:
                sheet.append(row)
        edit(sheet)
        book.save(saved := io.BytesIO())
        return saved.getvalue()

    return xlsx
