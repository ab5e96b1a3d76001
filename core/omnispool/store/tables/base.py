"""The declarative base and the column types that all tables share."""

from datetime import datetime
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    DateTime,
    ForeignKey,
    Text,
    func,
)
from sqlalchemy.orm import DeclarativeBase, mapped_column

# Ids are compared byte by byte, whatever the database's locale.
Id = Annotated[str, mapped_column(Text(collation="C"), primary_key=True)]
JobId = Annotated[
    str, mapped_column(Text(collation="C"), ForeignKey("jobs.id", ondelete="CASCADE"))
]
Stamp = Annotated[datetime, mapped_column(server_default=func.now())]
Counter = Annotated[int, mapped_column(server_default="0")]


class Base(DeclarativeBase):
    # Use `json`, because `jsonb` would reorder the keys of a user's schema or of an answer.
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: DateTime(timezone=True),
        dict[str, Any]: JSON(none_as_null=True),
    }
