import argparse
import csv
import json
import sys
from collections import Counter
from pathlib import Path

parser = argparse.ArgumentParser()
parser.add_argument("--by", required=True)
parser.add_argument("--output", type=Path)
parser.add_argument("file", nargs="?", type=Path)
options = parser.parse_args()
totals = Counter()
for row in csv.DictReader(options.file.open() if options.file else sys.stdin):
    totals[row[options.by]] += float(row["hours"])
text = json.dumps(totals, sort_keys=True)
if options.output:
    options.output.write_text(text)
print(text)
