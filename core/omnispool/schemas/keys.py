"""API keys and their owners, as the API takes and shows them."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from omnispool.schemas.replies import MAY_GROW
from omnispool.schemas.requests import Priority

KeyScope = Literal["upload"]
_Folders = Annotated[list[Annotated[str, Field(max_length=2048)]], Field(max_length=200)]
_Limit = Annotated[int, Field(ge=0, le=2**31 - 1)]


class KeyRights(BaseModel):
    """Says what a key may use, within what the deployment allows.

    In an admin's key, `sources` and `max_priority` are null, which means no further limit.
    """

    sources: _Folders | None = Field(
        None, description="The s3:// folders that it may read. Default: none."
    )
    outputs: _Folders | None = Field(
        None, description="The folders that its ingestions may write. Default: its `sources`."
    )
    max_priority: Annotated[Priority, MAY_GROW] | None = Field(
        None, description="The highest priority that it may ask for. Default: `normal`."
    )


ALL_RIGHTS = KeyRights()


class KeySettings(KeyRights):
    """Holds what can be changed about a key."""

    scope: Annotated[KeyScope, MAY_GROW] | None = Field(
        None, description="`upload` is for a web page: it may only upload, and follow its own jobs."
    )
    admin: bool = Field(False, description="It sees every owner's work, and manages keys.")
    metrics: bool = Field(False, description="It may read /metrics, as an admin's always may.")
    expires_at: AwareDatetime | None = None
    requests_per_minute: _Limit | None = Field(None, description="0 for no limit.")
    max_backlog: _Limit | None = Field(None, description="0 for no limit.")

    def with_default_rights(self) -> Self:
        if self.admin:
            return self
        least = {"sources": self.sources or [], "max_priority": self.max_priority or "normal"}
        return self.model_copy(update=least)


class KeyChanges(KeySettings):
    """Asks to change the fields that are given. Null puts a field back to its default."""

    model_config = ConfigDict(extra="forbid")


class KeyOptions(KeySettings):
    """Holds a key's owner and settings."""

    owner: str = Field(description="Keys of one owner see the same jobs.")


class KeyRequest(KeyOptions):
    """Asks for a new key."""

    model_config = ConfigDict(extra="forbid")


class Key(KeyOptions):
    """Describes a key, without its secret."""

    id: str
    created_at: datetime
    revoked_at: datetime | None


class NewKey(Key):
    """Holds a key that has just been made."""

    key: str = Field(description="The secret. It cannot be shown again.")


class KeyPage(BaseModel):
    """Holds one page of keys, newest first."""

    data: list[Key]
    has_more: bool
    last_id: str | None


class OwnerState(BaseModel):
    """Describes an owner."""

    owner: str
    status: Literal["active", "erasing", "erased"] = Field(
        description="Of an owner that is `erased`, only the totals of usage are left."
    )
