"""The JSON Schema Test Suite, where a copy lies beside the checkout."""

import os

import pytest

from plugbay import SchemaError, Validator
from plugbay.validation import spelling
from plugbay_abi import values
from support import ROOT

SUITE = ROOT.parent / "shared" / "schema-suite"


@pytest.mark.skipif(
    not SUITE.exists() and not os.environ.get("CI"), reason="no ../shared/schema-suite"
)
def test_every_case_that_needs_no_remote_schema():
    checked, wrong, remote = 0, [], 0
    for path in sorted(SUITE.glob("*.json")):
        for group in values.parse(path.read_bytes()):
            try:
                validator = Validator(group["schema"])
            except SchemaError as error:
                assert "localhost:1234" in str(error), (path.name, group["description"])
                remote += 1
                continue
            assert not spelling.slips(group["schema"])
            for case in group["tests"]:
                checked += 1
                answers = {validator.violation(case["data"]) is None}
                if isinstance(case["data"], dict):
                    answers.add(validator.all_valid_objects([case["data"]]))
                if answers != {case["valid"]}:
                    wrong.append((path.name, group["description"], case["description"]))
    assert wrong == []
    assert checked > 1200
    assert remote < 30
