"""What an organisation's approvers and admins do."""

from datetime import datetime

from plugbay.dispatch.admission import not_pending
from plugbay.relay.documents import Json
from plugbay.server import allowed, calls, responses
from plugbay.server.endpoints import Visit, endpoint
from plugbay.server.refusals import RequestError
from plugbay.server.responses import Stream
from plugbay.server.store import stamp

_LINES = "application/x-ndjson"
_SHOWN = "id account device run time tool version package digest summary error"
_MOST_LISTED = 1000


@endpoint("GET /v1/approvals", "Approvals", who="approver")
def list_approvals(visit: Visit) -> Json:
    """The organisation's calls that wait for an approval: the oldest 1,000."""
    where = f"status = 'pending' AND needs_approval ORDER BY created LIMIT {_MOST_LISTED}"
    members = "account IN (SELECT name FROM accounts WHERE organisation = ?)"
    found = calls.select(
        visit.store, visit.store, f"{members} AND {where}", visit.account.organisation
    )
    shown = (call.to_json() for call in found)
    return {"approvals": [{name: each.get(name) for name in _SHOWN.split()} for each in shown]}


@endpoint("POST /v1/approvals/{account}/{id}", "Outcome", takes="Decision", who="approver")
def decide(visit: Visit) -> Json:
    """Approve or deny the call that has this digest. An approval becomes a signed authority."""
    sql = "SELECT 1 FROM accounts WHERE name = ? AND organisation = ?"
    owner, call = visit.request.path_params["account"], visit.name("id")
    if not owner.isprintable() or not visit.store.query(sql, owner, visit.account.organisation):
        raise not_pending(call)
    visit.services.relay.answer(f"{owner}/{call}", visit.account, visit.body, 0)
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
    pages = visit.store.audit_pages(visit.account.organisation, start)
    return Stream(_LINES, responses.in_threads(pages))
