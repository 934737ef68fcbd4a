"""Who is signed in to the dashboard."""

from dataclasses import asdict, dataclass

import sqlalchemy as sa

from autodev.app.store.schema import sessions


@dataclass(frozen=True)
class Session:
    id: str
    login: str | None
    token: str
    # Names by id. JSON has only text for keys.
    repositories: dict[str, str]
    checked_at: float
    expires_at: float


def add(db: sa.Connection, session: Session) -> None:
    expired = sa.select(sessions.c.id).where(sessions.c.expires_at <= session.checked_at)
    db.execute(sessions.delete().where(sessions.c.id.in_(expired.with_for_update(skip_locked=True).correlate(None))))
    db.execute(sessions.insert().values(asdict(session)))


def get(db: sa.Connection, session_id: str, now: float) -> Session | None:
    found = sa.select(sessions).where(sessions.c.id == session_id, sessions.c.expires_at > now)
    row = db.execute(found).mappings().first()
    return Session(**row) if row else None


def update(db: sa.Connection, session: Session) -> None:
    """Store a session's new state. One that was ended meanwhile stays ended."""
    db.execute(sessions.update().where(sessions.c.id == session.id).values(asdict(session)))


def remove(db: sa.Connection, session_id: str) -> None:
    db.execute(sessions.delete().where(sessions.c.id == session_id))
