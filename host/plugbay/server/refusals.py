"""Why a request is turned away."""

from plugbay.errors import PlugbayError

_FINDABLE = "model run conversation call device document package skill"
# Any other code is 400.
STATUSES = {
    "unauthorized": 401,
    "no_credits": 402,
    "forbidden": 403,
    "package_not_allowed": 403,
    "not_found": 404,
    **dict.fromkeys((f"unknown_{each}" for each in _FINDABLE.split()), 404),
    "request_timeout": 408,
    "call_used": 409,
    "call_conflict": 409,
    "run_conflict": 409,
    "conversation_busy": 409,
    "not_pending": 409,
    "stale_answer": 409,
    "too_many": 409,
    "request_too_large": 413,
    "too_large": 413,
    "storage_full": 413,
    "rate_limited": 429,
    "too_many_streams": 429,
    "gateway_unavailable": 503,
}


class RequestError(PlugbayError):
    def __init__(self, code: str, message: str, hint: str = "", retry_s: int = 0) -> None:
        super().__init__(code, message, hint)
        self.retry_s = retry_s


def unavailable() -> RequestError:
    message = "the server cannot use its database"
    return RequestError("gateway_unavailable", message, "Tell its administrator.")


def to_json(error: PlugbayError) -> dict[str, dict[str, str]]:
    return {"error": {"code": error.code, "message": error.message, "hint": error.hint}}


def unauthorized() -> RequestError:
    hint = "Ask the server's administrator for a token, and run `plugbay login`."
    return RequestError("unauthorized", "the token is missing, unknown or revoked", hint)
