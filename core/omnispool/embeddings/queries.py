"""Asks a worker to embed a search query, by a request and a reply through Redis.

A query is not a job: it is not stored or retried, and the search fails if no worker replies.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from uuid import uuid4

import redis
from pydantic import BaseModel

from omnispool.errors import Outage
from omnispool.queue.redis_connections import redis_client
from omnispool.settings import Settings

WAIT_SECONDS = 8


class Query(BaseModel):
    text: str
    owner: str
    reply_to: str


class QueryVector(BaseModel):
    weights: str  # the model and revision, since vectors from other weights cannot be compared
    vector: list[float]


def _key_of(model: str) -> str:
    return f"omnispool.queries:{model}"


class QueryQueue:
    """A queue of queries for each model. Its methods block, and raise an Outage if Redis fails."""

    def __init__(self, settings: Settings) -> None:
        self._redis = redis_client(settings, WAIT_SECONDS + 1)

    @contextmanager
    def _using_redis(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise Outage(f"Redis cannot be used ({error}).") from error

    def _push(self, key: str, message: str) -> None:
        together = self._redis.pipeline()
        together.rpush(key, message)
        together.expire(key, WAIT_SECONDS)
        together.execute()

    def embed(self, model: str, text: str, owner: str) -> QueryVector:
        query = Query(text=text, owner=owner, reply_to=f"{_key_of(model)}:{uuid4().hex}")
        with self._using_redis():
            self._push(_key_of(model), query.model_dump_json())
            if reply := self._redis.blpop([query.reply_to], WAIT_SECONDS):
                return QueryVector.model_validate_json(reply[1])
            self._redis.lrem(_key_of(model), 1, query.model_dump_json())
        raise Outage(f"No worker of {model} took up this search within {WAIT_SECONDS} seconds.")

    def take(self, model: str) -> Query | None:
        with self._using_redis():
            taken = self._redis.blpop([_key_of(model)], 1)
        return Query.model_validate_json(taken[1]) if taken else None

    def answer(self, query: Query, vector: QueryVector) -> None:
        with self._using_redis():
            self._push(query.reply_to, vector.model_dump_json())
