import gzip
import io
import json
import random
import tempfile
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from omnispool.datasets.paths import resolve
from omnispool.datasets.readers import reader_for
from omnispool.errors import PermanentFault, Refusal
from omnispool.schemas.ingestions import Columns
from omnispool.storage.uris import S3Uri
from tests.support.datasets import MemoryFile, json_lines, parquet, tar

CLIPS = [random.Random(seed).randbytes(100_000) for seed in range(9)]


def rows_of(content, name="data", after=0, **columns):
    file = content if isinstance(content, MemoryFile) else MemoryFile(content, name)
    return list(reader_for(file, Columns(**columns)).rows(after))


def test_parquets_media_is_read_once_and_only_when_its_row_group_is_wanted():
    audio = [{"bytes": clip, "path": "a.flac"} for clip in CLIPS]
    file = MemoryFile(parquet({"id": range(9), "audio": audio, "a.b": list("abcdefghi")}))
    reader = reader_for(file, Columns())
    rows = list(reader.rows(0))
    assert (rows[4].columns, rows[4].media.label) == ({"id": 4, "a.b": "e"}, "5/a.flac")
    assert file.bytes_read < 10_000
    with tempfile.NamedTemporaryFile() as copy:
        assert reader.copy_media(1, [0, 2], copy) == [100_000, 100_000]
        assert copy.read() == CLIPS[3] + CLIPS[5]
    assert file.bytes_read < 320_000
    assert [row.number for row in reader.rows(6)] == [7, 8, 9]


@pytest.mark.parametrize(
    "column",
    [
        {"url": ["a.wav"]},
        {"audio": pa.array(["a.wav"]).dictionary_encode()},
        {"speech": pa.array([{"path": "a.wav"}], pa.struct({"bytes": "binary", "path": "string"}))},
    ],
)
def test_parquet_may_hold_only_paths(column):
    reader = reader_for(MemoryFile(parquet({"text": ["Hi"], **column})), Columns())
    assert (reader.holds_media, [row.media for row in reader.rows(0)]) == (False, ["a.wav"])


def test_a_column_of_media_is_never_guessed_among_several():
    both = parquet({name: [{"bytes": b"x", "path": None}] for name in ("question", "answer")})
    with pytest.raises(PermanentFault, match=r"columns\.media.*question, answer"):
        rows_of(both)
    with pytest.raises(PermanentFault, match="no column 'audio'"):
        rows_of(both, media="audio")
    assert rows_of(both, media="answer")[0].columns == {}


def test_a_damaged_row_group_fails_only_its_own_rows():
    content = bytearray(parquet({"path": [f"{n}.wav" for n in range(9)]}))
    start = pq.read_metadata(io.BytesIO(content)).row_group(1).column(0).dictionary_page_offset
    content[start : start + 20] = b"\xff" * 20
    rows = rows_of(bytes(content))
    assert [row.number for row in rows if row.problem] == [4, 5, 6]
    assert rows[8].media == "8.wav"


def test_no_damage_to_a_file_raises_anything_but_a_named_fault():
    chance = random.Random(1)
    files = [
        parquet({"audio": [b"abc"] * 4, "n": [[1.5]] * 4}),
        tar({"a.wav": b"x", "a.json": b"{}"}),
    ]
    for content in map(bytearray, files * 40):
        content[chance.randrange(min(len(content), 2048))] = chance.randrange(256)
        with suppress(PermanentFault):
            assert all(row.number > 0 for row in rows_of(bytes(content), "a.tar"))


def test_a_tar_archive_is_listed_without_its_media():
    files = {}
    for number, clip in enumerate(CLIPS):
        files[f"./set/{number}.flac"], files[f"./set/._{number}.flac"] = clip, b"a resource fork"
        files[f"./set/{number}.json"] = b'{"speaker": 7, "txt": "inner"}'
        files[f"./set/{number}.txt"] = "Peña\r\n".encode("cp1252")
    rows = rows_of(file := MemoryFile(tar(files)))
    assert rows[2].columns == {"__key__": "set/2", "speaker": 7, "json.txt": "inner", "txt": "Peña"}
    assert [file.content[r.media.offset :][: r.media.length] for r in rows] == CLIPS
    assert file.bytes_read < file.size / 8


@pytest.mark.parametrize("damage", ["in a member", "between members", "a header", "two archives"])
def test_a_damaged_archive_gives_its_whole_rows_and_then_says_so(damage):
    whole, third = tar({f"{n}.wav": bytes(1024) for n in range(4)}), 2 * 1536
    content = {
        "in a member": whole[: third + 700],
        "between members": whole[:third],
        "a header": whole[:third] + b"x" * 512 + whole[third + 512 :],
        "two archives": whole + whole,
    }[damage]
    rows = reader_for(MemoryFile(content), Columns()).rows(0)
    assert next(rows).media.label == "0.wav"
    with pytest.raises(PermanentFault, match="cut off or damaged"):
        assert all(row.media.offset + 1024 <= len(content) for row in rows)


def test_a_compressed_archive_is_refused_by_name():
    with pytest.raises(PermanentFault, match="Unpack it"):
        rows_of(gzip.compress(tar({"a.wav": b"x"})))


def test_nemos_rows_are_ranges_and_a_bad_one_fails_alone():
    rows = rows_of(
        json_lines(
            {"audio_filepath": "a.wav", "offset": 1.1, "duration": 2.2, "language": "mine"},
            "{broken",
            {"audio_filepath": "a.wav", "duration": 3},
            {"audio_filepath": "a.wav", "offset": -1},
            {"audio_filepath": "a.wav", "offset": 4, "duration": 0},
        )
    )
    assert [(row.start, row.end) for row in rows[::2]] == [(1.1, 3.3), (None, 3), (4, None)]
    assert [row.number for row in rows if row.problem] == [2, 4]
    assert rows[0].columns["language"] == "mine"


@pytest.mark.parametrize("indent", [None, 1])
def test_nemos_rows_may_be_one_array(indent):
    rows = rows_of(json.dumps([{"audio_filepath": "a.wav"}, 5], indent=indent).encode())
    assert [(row.number, row.media) for row in rows] == [(1, "a.wav"), (2, None)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_common_voices_bare_quotation_marks_swallow_no_row(encoding):
    sentences = ['"Go on', "URL", 'Café, he said."', '"Yes," she said.']
    lines = [f"c\t{number}.mp3\t{sentence}\t" for number, sentence in enumerate(sentences)]
    rows = rows_of("\r\n".join(["client_id\tpath\tsentence\tage", *lines]).encode(encoding))
    assert [row.columns["sentence"] for row in rows] == sentences
    assert (rows[1].media, rows[1].columns["age"]) == ("clips/1.mp3", None)


@pytest.mark.parametrize("text", ["uri,path,sentence\na,b,c", '{"uri": "a", "audio_filepath": 1}'])
def test_a_list_with_uri_is_no_data_set(text):
    assert reader_for(MemoryFile(text.encode()), Columns()) is None


def test_a_path_starts_at_the_manifests_folder():
    manifest = S3Uri("media", "set/lists/a.jsonl")
    assert resolve("..\\clips/./a.wav", manifest) == "s3://media/set/clips/a.wav"
    for path in ("../../../a.wav", "/home/a.wav", "C:\\a.wav", "file:///a.wav"):
        with pytest.raises(Refusal):
            resolve(path, manifest)
