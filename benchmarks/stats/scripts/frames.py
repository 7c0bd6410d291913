# /// script
# dependencies = ["pandas"]
# ///
import argparse
import json
import sys

import pandas as pd

parser = argparse.ArgumentParser()
parser.add_argument("--by", required=True)
options = parser.parse_args()
totals = pd.read_csv(sys.stdin).groupby(options.by)["hours"].sum()
print(json.dumps(totals.to_dict(), sort_keys=True))
