"""A plugin's durable keys and values."""

import copy
import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from autodev.app.store import owned

T = TypeVar("T")

MAX_KEY = 500
MAX_VALUE_BYTES = 1024 * 1024


class Storage:
    """JSON values by key, in the service's database. No other plugin sees them."""

    def __init__(self, rows: "owned.Storage") -> None:
        self._rows = rows

    async def get(self, key: str, default: Any = None) -> Any:
        value = await self._rows.get(checked_key(key))
        return default if value is None else value

    async def put(self, key: str, value: Any) -> None:
        await self._rows.put(checked_key(key), checked_value(value))

    async def delete(self, key: str) -> None:
        await self._rows.delete(checked_key(key))

    async def items(self, prefix: str = "") -> dict[str, Any]:
        """Everything whose key starts with `prefix`, in the order of the keys."""
        return dict(sorted((await self._rows.records(checked_key(prefix))).items()))

    async def update(self, key: str, change: Callable[[Any], T], default: Any = None) -> T:
        """Store and return what `change` makes of the value, atomically. `change` may be called more than once."""
        return await self._rows.update(
            checked_key(key), lambda old: checked_value(change(copy.deepcopy(default) if old is None else old))
        )


def checked_key(key: str) -> str:
    if not isinstance(key, str) or len(key) > MAX_KEY or "\0" in key:
        raise ValueError(f"A key is a string of at most {MAX_KEY} characters, without NUL; not {repr(key)[:60]}")
    return key


def checked_value(value: T) -> T:
    if len(json.dumps(value, allow_nan=False)) > MAX_VALUE_BYTES:
        raise ValueError("A stored value is at most 1 MB of JSON.")
    return value
