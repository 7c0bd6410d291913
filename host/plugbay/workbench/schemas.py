"""What the page's own methods take. The bridge checks the rest of a request that goes on to it."""

from typing import Any

from plugbay import Status
from plugbay.home.home import TRACKS
from plugbay.workbench.showing import PARTS
from plugbay_abi.shapes import TEXT, array, closed


def _whole(least: int, most: int) -> dict[str, Any]:
    return {"type": "integer", "minimum": least, "maximum": most}


_TRACK, _COUNT = {"enum": list(TRACKS)}, _whole(0, 2**63 - 1)
_UPLOADS = array(TEXT)
_CALL = {"track": _TRACK, "call_id": TEXT}
_TALK = {"track": _TRACK, "conversation": TEXT}
_SIDES = ["records", "input_records"]
_RECORDS_FILE = closed(
    {"upload": TEXT},
    sheet=TEXT,
    decimal={"enum": [".", ","]},
    dates={"enum": ["dmy", "mdy"]},
    encoding=TEXT,
)

OF_THE_BRIDGE = (
    *("cancel", "chat.list", "chat.remove", "chat.stop", "grants.give", "grants.revoke"),
    *("secrets.set", "secrets.list", "secrets.remove", "files.allow", "files.list", "files.revoke"),
)
OWN = {
    "status": closed(),
    "shelf": closed(),
    "skill": closed({"ref": TEXT}),
    "call": {
        "properties": {"tool": TEXT, "uploads": _UPLOADS, "records_file": _RECORDS_FILE},
        "required": ["tool"],
    },
    "run": {"properties": {"uploads": _UPLOADS}},
    "answer": closed({**_CALL, "answer": TEXT, "step": _COUNT}),
    "call.show": closed(_CALL, seq=_COUNT, unless=TEXT),
    "call.revert": closed(_CALL, seq=_COUNT),
    "call.records": closed(
        {**_CALL, "side": {"enum": [*_SIDES, "view"]}, "start": _COUNT}, seq=_COUNT
    ),
    "call.download": closed(
        {**_CALL, "what": {"enum": [*PARTS, *_SIDES, "documents", "input_documents"]}},
        seq=_COUNT,
        index=_COUNT,
    ),
    "journal": closed(
        track=_TRACK,
        package=TEXT,
        status={"enum": [status.value for status in Status]},
        before=TEXT,
        limit=_whole(1, 200),
    ),
    "talk.open": closed(_TALK, count=_COUNT),
    "talk.send": closed({**_TALK, "text": TEXT}, uploads=_UPLOADS),
    "talk.resume": closed(_TALK),
    "talk.cloud_status": closed({"conversation": TEXT}),
    "talk.steer": closed({**_TALK, "text": TEXT}),
    "report.latest": closed(),
    "report.run": closed({"ref": TEXT}, examples=_whole(0, 1000), seed=_COUNT),
    "report.stop": closed(),
}
