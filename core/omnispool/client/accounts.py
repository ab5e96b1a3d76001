"""The client's calls about the deployment: its models, keys, owners and usage."""

from collections.abc import Iterator
from datetime import date
from typing import Unpack

from pydantic_core import to_jsonable_python

from omnispool.client.calls import Calls, path_of, without_nulls
from omnispool.client.options import KeyFields
from omnispool.schemas.jobs import ModelInfo, ModelList
from omnispool.schemas.keys import Key, KeyPage, NewKey, OwnerState
from omnispool.schemas.usage import UsageList, UsageRow


class AccountCalls(Calls):
    def models(self, all: bool = False) -> list[ModelInfo]:
        """Returns the deployed models, or `all` of the catalogue, each with its ready workers."""
        return self._call(ModelList, "GET", "/v1/models", params={"all": all}).data

    def model(self, name: str) -> ModelInfo:
        return self._call(ModelInfo, "GET", path_of("models", name))

    def create_key(self, owner: str, **fields: Unpack[KeyFields]) -> NewKey:
        """Creates an API key. The reply's `key` is its secret, which cannot be read again."""
        body = without_nulls({"owner": owner, **fields})
        # The request is not retried, since a lost reply would leave a key with an unknown secret.
        return self._call(NewKey, "POST", "/v1/keys", json=body, repeatable=False)

    def keys(self, owner: str | None = None) -> Iterator[Key]:
        """Yields every key, or one owner's, newest first."""
        return self._pages("/v1/keys", KeyPage, owner=owner)

    def update_key(self, key_id: str, **changes: Unpack[KeyFields]) -> Key:
        """Changes the given fields of a key. A field that is None goes back to its default."""
        return self._call(Key, "PATCH", path_of("keys", key_id), json=to_jsonable_python(changes))

    def revoke_key(self, key_id: str) -> None:
        """Revokes a key, so that the API refuses every later request with it."""
        self._http.request("DELETE", path_of("keys", key_id))

    def delete_owner(self, owner: str) -> OwnerState:
        """Begins to erase all of an owner's data except the totals of usage."""
        return self._call(OwnerState, "DELETE", path_of("owners", owner))

    def owner(self, owner: str) -> OwnerState:
        """Says whether an owner is active, being erased, or erased."""
        return self._call(OwnerState, "GET", path_of("owners", owner))

    def usage(
        self,
        first: date | str | None = None,
        last: date | str | None = None,
        owner: str | None = None,
    ) -> list[UsageRow]:
        """Returns a row for each day, owner and model. The default period is the last 30 days."""
        filters = {"from": first, "to": last, "owner": owner}
        return list(self._pages("/v1/usage", UsageList, **filters))
