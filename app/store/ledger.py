"""Every model call, and a running total for each account that it is charged to."""

from collections.abc import Collection, Mapping
from dataclasses import asdict

import sqlalchemy as sa

from autodev.app.core.metrics import add
from autodev.app.core.spending import Charge, Cost, Shortfall, owner_account
from autodev.app.store.database import insert_missing
from autodev.app.store.schema import accounts, ledger

# A call that is still unsettled after this long never will be.
LONGEST_CALL = 900

# These run at every model turn while other writers wait, and building a statement costs more than running it.
_NAMED = accounts.c.name.in_(sa.bindparam("names", expanding=True))
_TOTALS = sa.select(accounts.c.name, accounts.c.usd).where(_NAMED)
_ADD = accounts.update().where(_NAMED).values(usd=accounts.c.usd + sa.bindparam("more"))
_RESERVE = ledger.insert().returning(ledger.c.id)
_RESERVED = sa.select(ledger.c.usd, ledger.c.accounts).where(ledger.c.id == sa.bindparam("reservation"))
_UNSETTLED = sa.select(ledger.c.usd, ledger.c.accounts).where(ledger.c.at > sa.bindparam("since"), ~ledger.c.settled)
_SETTLE = ledger.update().where(ledger.c.id == sa.bindparam("reservation"))


def totals(db: sa.Connection, names: Collection[str]) -> dict[str, float]:
    found = db.execute(_TOTALS, {"names": list(names)})
    return dict.fromkeys(names, 0.0) | {row.name: max(round(row.usd, 9), 0.0) for row in found}


def settled_totals(db: sa.Connection, names: Collection[str], now: float) -> dict[str, float]:
    """Each account's total, without the worst cases of calls that are under way."""
    held = _under_way(db, now)
    return {name: usd - held.get(name, 0) for name, usd in totals(db, names).items()}


def spent(db: sa.Connection, owner: str) -> float:
    return sum(totals(db, [owner_account(owner)]).values())


def reserve(db: sa.Connection, owner: str, charge: Charge, caps: Mapping[str, float], now: float) -> int | Shortfall:
    """Charge a call's worst case to the owner and to each account of `caps`, unless that would pass a cap."""
    names = sorted({owner_account(owner), *caps})
    before = totals(db, names)
    if short := [name for name, cap in caps.items() if before[name] + charge.usd > cap]:
        held = _under_way(db, now)
        lasting = [name for name in short if before[name] - held.get(name, 0) + charge.usd > caps[name]]
        return Shortfall((lasting or short)[0], passing=not lasting)
    return enter(db, owner, charge, names, now)


def enter(db: sa.Connection, owner: str, charge: Charge, names: list[str], now: float) -> int:
    """Charge a call to these accounts, whatever their caps."""
    insert_missing(db, accounts, [{"name": name, "usd": 0, "opened_at": now} for name in names])
    db.execute(_ADD, {"names": names, "more": charge.usd})
    row = asdict(Cost()) | asdict(charge) | {"owner": owner, "at": now, "settled": False, "accounts": names}
    return int(db.execute(_RESERVE, row).scalar_one())


def settle(db: sa.Connection, reservation: int, cost: Cost) -> None:
    row = db.execute(_RESERVED, {"reservation": reservation}).one()
    db.execute(_ADD, {"names": row.accounts, "more": cost.usd - row.usd})
    db.execute(_SETTLE, {"reservation": reservation, "settled": True, **asdict(cost)})


def _under_way(db: sa.Connection, now: float) -> dict[str, float]:
    recent = db.execute(_UNSETTLED, {"since": now - LONGEST_CALL})
    return add({}, *(dict.fromkeys(row.accounts, row.usd) for row in recent))
