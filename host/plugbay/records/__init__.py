"""Reads JSON, JSON Lines, CSV, TSV and xlsx files into records."""

from plugbay.records._delimited import csv_layout
from plugbay.records._file import RecordsFile
from plugbay.records._read import read_records

__all__ = ["RecordsFile", "csv_layout", "read_records"]
