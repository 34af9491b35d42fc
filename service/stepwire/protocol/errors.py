"""The one error that a caller is ever shown."""

from typing import Any

STATUS_OF_CODE = {
    "unauthorized": 401,
    "token_expired": 401,
    "forbidden": 403,
    "not_found": 404,
    "method_not_allowed": 405,
    "gap": 409,
    "superseded": 409,
    "args_changed": 409,
    "not_granted": 409,
    "conflict": 409,
    "too_large": 413,
    "invalid": 422,
    "limit": 422,
    "too_many": 429,
    "internal": 500,
    "unavailable": 503,
}

_RETRYABLE = frozenset({"gap", "token_expired", "too_many", "internal", "unavailable"})


class Refusal(Exception):
    """A request that was not carried out. `message` never repeats content, keys or tokens."""

    def __init__(self, code: str, message: str, **fields: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.fields = fields

    @property
    def status(self) -> int:
        return STATUS_OF_CODE[self.code]

    def body(self) -> dict[str, Any]:
        error = {"code": self.code, "message": self.message, "retryable": self.code in _RETRYABLE}
        return {"error": error | self.fields}


def not_found(what: str) -> Refusal:
    """S4: the same words for what does not exist and for what is someone else's."""
    return Refusal("not_found", f"There is no such {what}.")
