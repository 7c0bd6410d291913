"""The size checks that keep time and memory in proportion to the data."""

from plugbay.errors import RecordsError
from plugbay_abi import limits

# Spreadsheets hold a full rectangle in memory, however little of it is filled.
SPARE_CELLS = 4_000_000
_AREA_PER_CELL = 10


def check_bytes(size: int, what: str) -> None:
    if size > limits.RECORDS_BYTES:
        message = f"{what} is over the limit of {limits.RECORDS_BYTES:,} bytes"
        raise RecordsError("records_too_large", message, "Split it into smaller files.")


def check_count(count: int) -> None:
    if count > limits.RECORDS:
        message = f"the file has more than {limits.RECORDS:,} records"
        raise RecordsError("records_too_large", message, "Split it into smaller files.")


def check_area(area: int, cells: int, corner: str, spare: int = SPARE_CELLS) -> None:
    if area > spare + _AREA_PER_CELL * cells:
        message = f"the table reaches {corner}, but nearly all of that area is empty"
        raise RecordsError("records_too_large", message, "Delete the cells far from the table.")
