"""API keys as the API takes and shows them."""

from datetime import datetime
from typing import Annotated

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from omnispool.schemas.requests import Priority

_Folders = Annotated[list[Annotated[str, Field(max_length=2048)]], Field(max_length=200)]
_Limit = Annotated[int, Field(ge=0, le=2**31 - 1)]


class KeyRights(BaseModel):
    """Says what a key may use, within what the deployment allows. None stands for all of that."""

    sources: _Folders | None = Field(None, description="The s3:// folders that it may read.")
    outputs: _Folders | None = Field(
        None, description="Those that its ingestions may write. Default: its `sources`."
    )
    max_priority: Priority | None = Field(None, description="The highest that it may ask for.")


ALL_RIGHTS = KeyRights()


class KeyOptions(KeyRights):
    """Holds everything about a key that its maker chooses."""

    owner: str = Field(description="Keys of one owner see the same jobs.")
    admin: bool = Field(False, description="It sees every owner's work, and manages keys.")
    metrics: bool = Field(False, description="It may read /metrics, as an admin's always may.")
    expires_at: AwareDatetime | None = None
    requests_per_minute: _Limit | None = Field(None, description="0 for no limit.")
    max_backlog: _Limit | None = Field(None, description="0 for no limit.")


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
