"""The ways in which GitHub says no."""

from typing import Any

Json = dict[str, Any]


class Refusal(Exception):
    """An error response. A `before` or `after` hook raises one to inject a fault."""

    def __init__(
        self,
        status: int,
        message: str = "Server Error",
        *,
        errors: list[Any] | None = None,
        headers: dict[str, str] | None = None,
    ) -> None:
        super().__init__(status, message, errors)
        self.status = status
        self.headers = headers or {}
        self.body: Json = {
            "message": message,
            "documentation_url": "https://docs.github.com/rest",
            "status": str(status),
        }
        if errors:
            self.body["errors"] = errors

    @classmethod
    def secondary_limit(cls, retry_after: int | None = 60, status: int = 403) -> "Refusal":
        message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
        return cls(status, message, headers={} if retry_after is None else {"Retry-After": str(retry_after)})


def not_found() -> Refusal:
    return Refusal(404, "Not Found")


def not_accessible() -> Refusal:
    return Refusal(403, "Resource not accessible by integration")


def invalid(resource: str, message: str | None = None, *, field: str | None = None) -> Refusal:
    error = {"resource": resource, "code": "custom" if message else "invalid", "field": field, "message": message}
    return Refusal(422, "Validation Failed", errors=[{key: value for key, value in error.items() if value}])


def unprocessable(reason: str) -> Refusal:
    """Reviews are refused with plain strings where other endpoints give objects."""
    return Refusal(422, "Unprocessable Entity", errors=[reason])


def limit_length(resource: str, field: str, text: str | None, most: int) -> None:
    if text and len(text) > most:
        raise invalid(resource, f"{field} is too long (maximum is {most} characters)", field=field)
