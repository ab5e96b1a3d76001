"""Storing an owner's known voices."""

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert

from omnispool.errors import Code, Refusal
from omnispool.ids import new_id
from omnispool.schemas.voices import Voice
from omnispool.store.database import Database
from omnispool.store.keys import check_not_being_erased
from omnispool.store.tables import VoiceRow
from omnispool.voiceprints import Voiceprint

MAX_VOICES = 1000
_SHOWN = (
    VoiceRow.id,
    VoiceRow.name,
    VoiceRow.created_at,
    VoiceRow.voiceprint["model"].as_string().label("model"),
    VoiceRow.voiceprint["seconds"].as_float().label("seconds"),
)


def add_to_voice(database: Database, owner: str, name: str, voiceprint: Voiceprint) -> Voice:
    """Creates the voice, or adds to its voiceprint. A voiceprint from another model is replaced."""
    with database.transaction() as connection:
        check_not_being_erased(connection, owner)
        connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(f"voices {owner}"))))
        own = select(VoiceRow.voiceprint).filter_by(owner=owner)
        earlier = connection.scalar(own.filter_by(name=name))
        if earlier and earlier["model"] == voiceprint.model:
            voiceprint += Voiceprint.model_validate(earlier)
        count = select(func.count()).select_from(VoiceRow).filter_by(owner=owner)
        if not earlier and (connection.scalar(count) or 0) >= MAX_VOICES:
            message = f"An owner may have {MAX_VOICES} voices. Delete one first."
            raise Refusal(Code.INVALID_REQUEST, message)
        stored = {"voiceprint": voiceprint.model_dump()}
        upsert = insert(VoiceRow).values(id=new_id("voice"), owner=owner, name=name, **stored)
        upsert = upsert.on_conflict_do_update(index_elements=["owner", "name"], set_=stored)
        return Voice.model_validate(connection.execute(upsert.returning(*_SHOWN)).one()._asdict())


def list_voices(database: Database, owner: str) -> list[Voice]:
    query = select(*_SHOWN).where(VoiceRow.owner == owner).order_by(VoiceRow.name)
    with database.transaction() as connection:
        return [Voice.model_validate(row._asdict()) for row in connection.execute(query)]


def check_are_known(database: Database, owner: str, names: list[str]) -> None:
    if unknown := set(names) - {voice.name for voice in list_voices(database, owner)}:
        message = f"No voice is called {min(unknown)!r}. GET /v1/voices lists the known ones."
        raise Refusal(Code.INVALID_REQUEST, message, param="identify")


def load_voiceprints(database: Database, owner: str) -> dict[str, Voiceprint]:
    query = select(VoiceRow.name, VoiceRow.voiceprint).filter_by(owner=owner)
    with database.transaction() as connection:
        return {name: Voiceprint.model_validate(each) for name, each in connection.execute(query)}


def delete_voice(database: Database, voice_id: str, visible_owner: str | None) -> None:
    statement = delete(VoiceRow).filter_by(id=voice_id)
    statement = statement.filter_by(owner=visible_owner) if visible_owner else statement
    with database.transaction() as connection:
        if not connection.execute(statement).rowcount:
            raise Refusal(
                Code.NOT_FOUND, f"There is no voice {voice_id[:100]!r} that this key can see."
            )
