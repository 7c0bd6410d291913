"""What an organisation's approvers and admins do."""

from datetime import datetime

from plugbay.dispatch.admission import not_pending
from plugbay.relay.documents import Json
from plugbay.server import allowed, approvals, audit, calls
from plugbay.server.endpoints import Visit, endpoint
from plugbay.server.keys import id_of
from plugbay.server.refusals import RequestError
from plugbay.server.responses import Stream
from plugbay.server.store import stamp

_LINES = "application/x-ndjson"
_EACH = 100


@endpoint("GET /v1/approvals", "Approvals", who="approver")
def list_approvals(visit: Visit) -> Json:
    """The organisation's calls that wait for an approval: each account's oldest 100."""
    sql = f"""SELECT key FROM (
            SELECT key, created, ROW_NUMBER() OVER (PARTITION BY account ORDER BY created) AS place
            FROM calls JOIN accounts ON account = name WHERE organisation = ? AND needs_approval
        ) AS waiting WHERE place <= {_EACH} ORDER BY created"""
    keys = visit.store.query(sql, visit.account.organisation)
    found = filter(None, (calls.find(visit.store, visit.store, key) for (key,) in keys))
    return {"approvals": [_shown(call) for call in found]}


@endpoint("GET /v1/approvals/{account}/{id}", "Approval", who="approver")
def get_approval(visit: Visit) -> Json:
    """What an approver must read, and the digest to approve."""
    if not (call := calls.find(visit.store, visit.store, _key(visit))) or not call.needs_approval:
        raise not_pending(visit.name("id"))
    said = {name: (call.receipt or {}).get(name) for name in ("digest", "error")}
    return _shown(call) | said | {"summary": approvals.summary(visit.store, call)}


@endpoint("POST /v1/approvals/{account}/{id}", "Outcome", takes="Decision", who="approver")
def decide(visit: Visit) -> Json:
    """Approve or deny the call that has this digest. An approval becomes a signed authority."""
    visit.services.relay.answer(_key(visit), visit.account, visit.body, 0)
    return {"done": True}


@endpoint("GET /v1/allowed", "Allowed")
def list_allowed(visit: Visit) -> Json:
    """The packages that the organisation allows."""
    return {"allowed": allowed.listed(visit.store, visit.account.organisation)}


@endpoint("PATCH /v1/allowed", "Allowed", takes="AllowedChange", who="admin")
def change_allowed(visit: Visit) -> Json:
    """Add to the allow-list, or remove from it."""
    change = visit.body.get("add", ()), visit.body.get("remove", ())
    return {
        "allowed": allowed.change(visit.store, visit.account.organisation, *change, visit.owner)
    }


@endpoint(
    "GET /v1/audit", _LINES, who="admin", query={"since": "An ISO 8601 time with its offset."}
)
async def export_audit(visit: Visit) -> Stream:
    """The organisation's audit entries, as JSON lines, oldest first."""
    try:
        since = visit.request.query_params.get("since")
        start = "" if since is None else stamp(datetime.fromisoformat(since))
    except (ValueError, OverflowError):
        hint = "Write a time such as 2027-01-31T09:00:00Z."
        raise RequestError("invalid_request", "since is not an ISO 8601 time", hint) from None
    pages = audit.pages(visit.store, visit.account.organisation, start)
    return Stream(_LINES, visit.streamed(pages))


def _key(visit: Visit) -> str:
    """Of a colleague's call."""
    sql = "SELECT 1 FROM accounts WHERE name = ? AND organisation = ?"
    owner, call = visit.request.path_params["account"], visit.name("id")
    if not owner.isprintable() or not visit.store.query(sql, owner, visit.account.organisation):
        raise not_pending(call)
    return f"{owner}/{call}"


def _shown(call: calls.Call) -> Json:
    """Nothing here is the device's word."""
    what = {"tool": call.tool, "version": call.package.version, "package": call.package.digest}
    where = {"account": call.account, "device": call.device, "run": call.run and id_of(call.run)}
    return {"id": call.id, "time": call.created} | what | where
