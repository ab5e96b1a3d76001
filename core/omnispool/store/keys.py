"""API keys and their owners. Only a key's digest is stored."""

import base64
import hashlib
import secrets
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Executable, Row, and_, func, select, update
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.ids import new_id
from omnispool.schemas.keys import Key, KeyOptions, KeyPage, KeyRights, KeyScope
from omnispool.schemas.requests import Priority
from omnispool.settings import Settings
from omnispool.store.database import Database, now
from omnispool.store.paging import read_page
from omnispool.store.tables import KeyRow, OwnerRow
from omnispool.text import UNSTORABLE


@dataclass(frozen=True)
class ApiKey:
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
    scope: KeyScope | None

    @property
    def visible_owner(self) -> str | None:
        """The owner whose jobs this key sees, or None for an admin key, which sees all."""
        return None if self.admin else self.owner

    @property
    def rights(self) -> KeyRights:
        return KeyRights(sources=self.sources, outputs=self.outputs, max_priority=self.max_priority)

    @property
    def maker(self) -> str | None:
        """The key's id if it has a `scope`, which limits it to what it created itself."""
        return self.id if self.scope else None

    def backlog_limit(self, settings: Settings) -> int:
        """Returns how many unfinished jobs the key may have. Zero means no limit."""
        return settings.max_backlog if self.max_backlog is None else self.max_backlog

    @property
    def has_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= datetime.now(UTC)


KEY_COLUMNS = [getattr(KeyRow, field.name) for field in fields(ApiKey)]
IS_VALID = and_(KeyRow.revoked_at.is_(None), func.coalesce(KeyRow.expires_at > now(), True))


def digest(text: str) -> str:
    # Keys are 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def create_key(database: Database, secret: str, owner: str, **options: Any) -> ApiKey:
    """Stores a key with these `KeyOptions`, and creates its owner if that is new."""
    if not owner.strip() or len(owner) > 200 or UNSTORABLE.search(owner):
        message = "An owner's name is text of 1 to 200 characters."
        raise Refusal(Code.INVALID_REQUEST, message, param="owner")
    chosen = KeyOptions(owner=owner, **options).with_default_rights()
    with database.transaction() as connection:
        connection.execute(
            insert(OwnerRow)
            .values(name=owner, webhook_secret=_new_webhook_secret())
            .on_conflict_do_nothing()
        )
        check_not_being_erased(connection, owner)
        row = connection.execute(
            insert(KeyRow)
            .values(id=new_id("key"), digest=digest(secret), **chosen.model_dump())
            .returning(*KEY_COLUMNS)
        ).one()
    return ApiKey(*row)


def check_not_being_erased(connection: Connection, owner: str) -> None:
    """Refuses to add data for an owner that is being erased or has been erased.

    Authentication is not enough, because a long upload may have begun before the erasure. The lock
    makes an erasure wait for this transaction, so that it finds whatever the transaction adds.
    """
    is_being_erased = select(OwnerRow.is_being_erased).filter_by(name=owner)
    if connection.scalar(is_being_erased.with_for_update(read=True, key_share=True)) is not False:
        message = "This owner is being erased, or does not exist. Nothing can be added for it now."
        raise Refusal(Code.WRONG_STATUS, message)


def find_key(database: Database, secret: str) -> ApiKey | None:
    """Returns the key with this secret, even if it is revoked or has expired."""
    with database.transaction() as connection:
        row = connection.execute(select(*KEY_COLUMNS).filter_by(digest=digest(secret))).first()
    return ApiKey(*row) if row else None


def list_keys(database: Database, owner: str | None = None) -> list[ApiKey]:
    query = select(*KEY_COLUMNS).order_by(KeyRow.id)
    with database.transaction() as connection:
        rows = connection.execute(query.filter_by(owner=owner) if owner else query)
        return [ApiKey(*row) for row in rows]


def page_of_keys(database: Database, owner: str, limit: int, after: str) -> KeyPage:
    query = select(*KEY_COLUMNS).order_by(KeyRow.id.desc())
    if owner:
        query = query.where(KeyRow.owner == owner)
    if after:
        query = query.where(KeyRow.id < after)
    with database.transaction() as connection:
        return KeyPage(**read_page(connection, query, KeyRow.id, limit, _described))


def _described(row: Row[Any]) -> Key:
    return Key(**row._asdict())


def webhook_secret(database: Database, owner: str) -> str:
    return _secret_of(database, owner, select(OwnerRow.webhook_secret).filter_by(name=owner))


def replace_webhook_secret(database: Database, owner: str) -> str:
    replace = update(OwnerRow).filter_by(name=owner).values(webhook_secret=_new_webhook_secret())
    return _secret_of(database, owner, replace.returning(OwnerRow.webhook_secret))


def _secret_of(database: Database, owner: str, statement: Executable) -> str:
    with database.transaction() as connection:
        secret: str | None = connection.scalar(statement)
    if secret is None:
        raise Refusal(Code.NOT_FOUND, f"There is no owner {owner[:200]!r}.", param="owner")
    return secret


def _new_webhook_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def is_revoked(database: Database, key_id: str) -> bool:
    """Says whether a key that was valid has been revoked since, or erased with its owner."""
    with database.transaction() as connection:
        return not connection.scalar(select(KeyRow.id).filter_by(id=key_id, revoked_at=None))
