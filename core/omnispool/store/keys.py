"""API keys and their owners. Only a key's digest is stored."""

import base64
import hashlib
import secrets
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import func, select, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.ids import new_id
from omnispool.schemas.keys import Key, KeyOptions, KeyPage, KeyRights
from omnispool.schemas.requests import Priority
from omnispool.store.database import Database, now
from omnispool.store.paging import page_fields
from omnispool.store.tables import KeyRow, OwnerRow
from omnispool.text import UNSTORABLE


@dataclass(frozen=True)
class ApiKey:
    """Holds a key's owner, rights and limits, but not its secret."""

    id: str
    owner: str
    admin: bool
    requests_per_minute: int | None
    max_backlog: int | None
    created_at: datetime
    revoked_at: datetime | None
    sources: list[str] | None
    outputs: list[str] | None
    max_priority: Priority | None
    expires_at: datetime | None
    metrics: bool

    @property
    def visible_owner(self) -> str | None:
        """Gives the owner whose jobs this key sees, or None for everyone's."""
        return None if self.admin else self.owner

    @property
    def rights(self) -> KeyRights:
        """Gives what this key may use."""
        return KeyRights(sources=self.sources, outputs=self.outputs, max_priority=self.max_priority)

    @property
    def has_expired(self) -> bool:
        """Says whether its time has run out."""
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


KEY_COLUMNS = [getattr(KeyRow, field.name) for field in fields(ApiKey)]


def digest(text: str) -> str:
    """Returns the SHA-256 of a text."""
    # Keys are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def digest_of_limited(secret: str) -> str:
    """Returns a digest that release 0.1.0 cannot look up, as it would ignore the limits."""
    return f"limited:{digest(secret)}"


def is_limited(key: KeyOptions | ApiKey) -> bool:
    """Says whether the key has an expiry, or fewer rights than the deployment."""
    return any(getattr(key, name) is not None for name in (*KeyRights.model_fields, "expires_at"))


def create_key(database: Database, secret: str, owner: str, **options: Any) -> ApiKey:
    """Stores a key with this secret and these `KeyOptions`. Its owner is made if it is new."""
    if not owner.strip() or len(owner) > 200 or UNSTORABLE.search(owner):
        message = "An owner's name is text of 1 to 200 characters."
        raise Refusal(Code.INVALID_REQUEST, message, param="owner")
    chosen = KeyOptions(owner=owner, **options)
    stored = digest_of_limited(secret) if is_limited(chosen) else digest(secret)
    webhook_secret = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    with database.transaction() as connection:
        connection.execute(
            insert(OwnerRow)
            .values(name=owner, webhook_secret=webhook_secret)
            .on_conflict_do_nothing()
        )
        row = connection.execute(
            insert(KeyRow)
            .values(id=new_id("key"), digest=stored, **chosen.model_dump())
            .returning(*KEY_COLUMNS)
        ).one()
    return ApiKey(*row)


def find_key(database: Database, secret: str) -> ApiKey | None:
    """Returns the key with this secret, even if it is revoked or has expired."""
    has_secret = KeyRow.digest.in_([digest(secret), digest_of_limited(secret)])
    with database.transaction() as connection:
        row = connection.execute(select(*KEY_COLUMNS).where(has_secret)).first()
    return ApiKey(*row) if row else None


def list_keys(database: Database) -> list[ApiKey]:
    """Returns every key, oldest first."""
    with database.transaction() as connection:
        return [
            ApiKey(*row) for row in connection.execute(select(*KEY_COLUMNS).order_by(KeyRow.id))
        ]


def page_of_keys(database: Database, owner: str, limit: int, after: str) -> KeyPage:
    """Returns one page of keys, newest first, and only one owner's if one is named."""
    query = select(*KEY_COLUMNS).order_by(KeyRow.id.desc()).limit(limit + 1)
    if owner:
        query = query.where(KeyRow.owner == owner)
    if after:
        query = query.where(KeyRow.id < after)
    with database.transaction() as connection:
        rows = connection.execute(query).all()
    return KeyPage(**page_fields(rows, limit, lambda row: Key(**row._asdict())))


def revoke_key(database: Database, key_id: str) -> None:
    """Makes a key unusable from now on."""
    with database.transaction() as connection:
        revoked = connection.execute(
            update(KeyRow)
            .where(KeyRow.id == key_id)
            .values(revoked_at=func.coalesce(KeyRow.revoked_at, now()))
        )
    if not revoked.rowcount:
        raise Refusal(Code.NOT_FOUND, f"There is no key {key_id[:100]!r}. See: omnispool keys list")


def webhook_secret(database: Database, owner: str) -> str:
    """Returns the secret that signs this owner's webhooks."""
    with database.transaction() as connection:
        query = select(OwnerRow.webhook_secret).where(OwnerRow.name == owner)
        return connection.execute(query).scalar_one()


def is_revoked(database: Database, key_id: str) -> bool:
    """Says whether a key that was valid has been revoked since."""
    with database.transaction() as connection:
        return connection.scalar(select(KeyRow.revoked_at).filter_by(id=key_id)) is not None
