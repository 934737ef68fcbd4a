"""Every model call, and a running total for each account that it is charged to."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import asdict

import sqlalchemy as sa

from autodev.app.core.metrics import add
from autodev.app.core.spending import Charge, Cost, Shortfall, owner_account
from autodev.app.store.database import Conflict, inserting
from autodev.app.store.locks import commit_with
from autodev.app.store.schema import accounts, ledger

# A call that is still unsettled after this long never will be.
LONGEST_CALL = 900

# These run at every model turn, and building a statement costs more than running it.
_NAMED = accounts.c.name.in_(sa.bindparam("names", expanding=True))
_TOTALS = sa.select(accounts.c.name, accounts.c.usd).where(_NAMED)
_LOCK = sa.select(accounts.c.name).where(_NAMED).order_by(accounts.c.name).with_for_update()
_ADD = accounts.update().where(_NAMED).values(usd=accounts.c.usd + sa.bindparam("more"))
_RESERVED = sa.select(*ledger.c["usd", "accounts"]).where(ledger.c.id == sa.bindparam("reservation")).with_for_update()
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
        if totals(db, short) != {name: before[name] for name in short}:  # A call has settled between the two reads.
            raise Conflict
        lasting = [name for name in short if before[name] - held.get(name, 0) + charge.usd > caps[name]]
        return Shortfall((lasting or short)[0], passing=not lasting)
    # Totals are rounded when they are read.
    most = {name: max(cap - charge.usd, before[name]) + 1e-9 for name, cap in caps.items()}
    return enter(db, owner, charge, names, now, most)


def enter(
    db: sa.Connection,
    owner: str,
    charge: Charge,
    names: list[str],
    now: float,
    most: Mapping[str, float] | None = None,
) -> int:
    """Charge a call to these accounts. Raises `Conflict` if another node has taken one past its `most`."""
    limits = list((most or {}).items())
    opening, recording, adding = _entering(db.dialect.name, len(names), len(limits))
    given = {f"account_{n}": name for n, name in enumerate(names)} | {"names": names, "more": charge.usd}
    given |= {f"{what}_{n}": limit[at] for n, limit in enumerate(limits) for at, what in enumerate(("capped", "most"))}
    row = asdict(Cost()) | asdict(charge) | {"owner": owner, "at": now, "settled": False, "accounts": names}
    given |= {f"its_{name}": value for name, value in row.items()}
    *_, entered, _ = commit_with(db, *((statement, given) for statement in (opening, _LOCK, recording, adding)))
    if not entered:
        raise Conflict
    return int(entered[0][0])


@functools.cache
def _entering(dialect: str, count: int, limits: int) -> tuple[sa.Executable, ...]:
    """The statements that open so many accounts, and that record a call and add it up if it is within the limits."""
    opened = {"usd": 0, "opened_at": sa.bindparam("its_at", type_=sa.Double)}
    opening = inserting(dialect, accounts).values(
        [{"name": sa.bindparam(f"account_{n}"), **opened} for n in range(count)]
    )
    other = accounts.alias()
    over = [
        (other.c.name == sa.bindparam(f"capped_{n}")) & (other.c.usd > sa.bindparam(f"most_{n}")) for n in range(limits)
    ]
    fits = ~sa.exists().where(sa.or_(*over)) if over else sa.true()
    columns = [column for column in ledger.c if not column.primary_key]
    row = sa.select(*(sa.bindparam(f"its_{column.name}", type_=column.type) for column in columns))
    return opening, ledger.insert().from_select(columns, row.where(fits)).returning(ledger.c.id), _ADD.where(fits)


def settle(db: sa.Connection, reservation: int, cost: Cost) -> None:
    row = db.execute(_RESERVED, {"reservation": reservation}).one()
    settled = {"reservation": reservation, "settled": True, **asdict(cost)}
    more = {"names": row.accounts, "more": cost.usd - row.usd}
    commit_with(db, (_SETTLE, settled), (_LOCK, more), (_ADD, more))


def _under_way(db: sa.Connection, now: float) -> dict[str, float]:
    recent = db.execute(_UNSETTLED, {"since": now - LONGEST_CALL})
    return add({}, *(dict.fromkeys(row.accounts, row.usd) for row in recent))
