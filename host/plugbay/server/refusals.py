"""Why a request is turned away before its stream starts."""

from plugbay.errors import PlugbayError

STATUSES = {
    "invalid_request": 400,
    "unauthorized": 401,
    "no_credits": 402,
    "unknown_model": 404,
    "not_found": 404,
    "request_timeout": 408,
    "call_used": 409,
    "request_too_large": 413,
    "rate_limited": 429,
    "too_many_streams": 429,
    "gateway_unavailable": 503,
}


class RequestError(PlugbayError):
    def __init__(self, code: str, message: str, hint: str = "", retry_s: int = 0) -> None:
        super().__init__(code, message, hint)
        self.status = STATUSES[code]
        self.retry_s = retry_s


def unavailable() -> RequestError:
    message = "the gateway cannot use its database"
    return RequestError("gateway_unavailable", message, "Tell its administrator.")


def to_json(error: PlugbayError) -> dict[str, dict[str, str]]:
    return {"error": {"code": error.code, "message": error.message, "hint": error.hint}}
