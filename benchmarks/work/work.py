"""The functions that Plugbay and every peer run."""

import time


def add(a: int, b: int) -> int:
    return a + b


def total_hours(rows):
    hours = {}
    for row in rows:
        hours[row["employee"]] = hours.get(row["employee"], 0) + row["hours"]
    return hours


def totals(call) -> dict[str, float]:
    return total_hours(call.records)


def sleep() -> None:
    time.sleep(10)


def copy(call) -> None:
    call.emit_document("copy", call.documents[0].path)
