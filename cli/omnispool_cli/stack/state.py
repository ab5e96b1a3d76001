"""The secrets, ports and settings that a local stack keeps between starts."""

import secrets

from pydantic import BaseModel, Field

from omnispool.ids import new_api_secret

LOOPBACK = "127.0.0.1"


def _password() -> str:
    return secrets.token_hex(24)


class StackState(BaseModel):
    format: int = 1
    ports: dict[str, int] = {}
    models: list[str] = []
    host: str = LOOPBACK  # the address that the API listens on
    sources: list[str] = []
    settings: dict[str, str] = {}  # the user's variables, as they were at the last start
    postgres_password: str = Field(default_factory=_password)
    redis_password: str = Field(default_factory=_password)
    s3_access_key: str = Field(default_factory=lambda: secrets.token_hex(10))
    s3_secret_key: str = Field(default_factory=_password)
    s3_signing_key: str = Field(default_factory=_password)
    api_key: str = Field(default_factory=new_api_secret)
    webhook_secret: str | None = None
