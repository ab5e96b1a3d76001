import gzip
import io
import json

import pytest

from omnispool.errors import PermanentFault, Refusal
from omnispool.ingestions import skips
from omnispool.ingestions.manifest_reader import read_manifest
from omnispool.ingestions.object_filter import ObjectFilter, name_in_manifest
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.storage.uris import S3Uri
from omnispool_scheduler.ingestions.context import canonical_fields

CLEAN = (
    "uri,language,hint,temperature,ticket\n"
    's3://media/día 1.wav,es,"Peña, José",0.5,T-1\n'
    "s3://media/a+b%20#?.mp3,,,,\n"
)
JOBS = [
    {
        "uri": "s3://media/día 1.wav",
        "language": "es",
        "hint": "Peña, José",
        "temperature": 0.5,
        "metadata": {"ticket": "T-1"},
    },
    {"uri": "s3://media/a+b%20#?.mp3"},
]
SEMICOLONS = (
    "uri;language;hint;temperature;ticket\n"
    "s3://media/día 1.wav;es;Peña, José;0,5;T-1\n"
    "s3://media/a+b%20#?.mp3;;;;\n"
)
JSON_LINES = "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in JOBS)


def as_file(content):
    return io.BufferedReader(
        io.BytesIO(content if isinstance(content, bytes) else content.encode())
    )


def read(content, objects=None):
    return list(read_manifest(lambda: as_file(content), lambda uri: as_file(objects[uri])))


def jobs(content):
    return [
        {"uri": row.pop("uri")} | json.loads(canonical_fields(row) or "{}")
        for _, row in read(content)
    ]


SAVED_AS = {
    "clean": CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "two byte order marks": f"\ufeff{CLEAN}".encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "windows-1252": CLEAN.encode("cp1252"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-be"),
    "utf-16 without a mark, after a title": f"Звонки\n{CLEAN}".encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "excel's unicode text": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "semicolons": SEMICOLONS,
    "sep line": f"sep=;\n{SEMICOLONS}",
    "header case": CLEAN.replace("uri,language,hint", "URI, Language ,HINT"),
    "blank rows": CLEAN.replace("\n", "\n\n,,,,\n"),
    "title rows": f"Calls; March, all of them,,,,\n\n{CLEAN}",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "short rows": CLEAN.replace(",,,,", ""),
    "header again": CLEAN.replace("T-1\n", f"T-1\n\ufeff{CLEAN.splitlines()[0]}\n"),
    "url for uri": CLEAN.replace("uri", "URL"),
    "a title that says url": f"Source,URL\n{CLEAN}",
    "json array after a comment": f"# March\n{json.dumps(JOBS, indent=1)}",
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "json lines": JSON_LINES,
    "json lines with url": JSON_LINES.replace('"uri"', '"url"'),
    "json lines with a key of one's own": JSON_LINES.replace(
        '"metadata": {"ticket": "T-1"}', '"ticket": "T-1"'
    ),
    "json array on one line": json.dumps(JOBS),
    "json array, a row a line": "[\n" + ",\n".join(map(json.dumps, JOBS)) + "\n]\n",
    "json array, indented": json.dumps(JOBS, indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "json objects, indented": "\n".join(json.dumps(job, indent=2) for job in JOBS),
    "json lines from powershell": f"\n{JSON_LINES}\n".replace("\n", "\r\n").encode("utf-16"),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_however_it_was_saved_it_gives_the_same_jobs(way):
    assert jobs(SAVED_AS[way]) == JOBS


@pytest.mark.parametrize("header", ["", "URI\n", "My calls\nuri\n"])
def test_in_one_column_a_separator_is_part_of_the_key(header):
    found = jobs(f'{header}s3://media/a,b;c.wav\n"s3://media/d,e.wav"\n')
    assert found == [{"uri": "s3://media/a,b;c.wav"}, {"uri": "s3://media/d,e.wav"}]


def test_a_bad_row_is_told_by_its_line_and_the_others_are_read():
    rows = read(
        "uri,hint\n"
        's3://m/1,"two\nlines"\n'
        "s3://m/2,one,too many\n"
        's3://m/3,"never closed\n'
        "s3://m/4,fine\n"
        "s3://m/5,nul \0\n"
        f"s3://m/6,{'x' * 3_000_000}\n"
        "s3://m/7,\n"
    )
    bad = [line for line, row in rows if isinstance(row, Refusal)]
    good = {line: row["uri"][-1] for line, row in rows if isinstance(row, dict)}
    assert (bad, good) == ([4, 5, 7, 8], {2: "1", 6: "4", 9: "7"})
    rows = read('{"uri": "s3://m/1"}\n{"uri": \n[1]\n\n{"uri": "s3://m/2"}\n')
    assert [(line, isinstance(row, dict)) for line, row in rows] == [
        (1, True),
        (2, False),
        (3, False),
        (5, True),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,language\na.wav,en\n", "`uri`"),
        ("uri,langauge\ns3://m/a,en\n", "meant to be 'language'"),
        ("uri,URI\n", "two 'uri' columns"),
        (b"PK\x03\x04", "workbook"),
        ("uri,job.target_language\ns3://m/a,fr\n", "no option. Speech is translated only into"),
        ("uri,job.min_tokens\ns3://m/a,9\n", "is no option. If it is a note"),
        ("uri,languages\ns3://m/a,en\n", "meant to be `job.languages`"),
        ("audio,language\ns3://m/a.wav,en\ns3://m/b.wav,en\n", "Rename 'audio' to `uri`"),
        ("s3://m/a.wav\ten\ns3://m/b.wav\tde\n", "several columns and no header"),
        ('{"uri": "a.wav", "offset": 0, "duration": 2}\n' * 2, "would only be notes"),
        ('{"audio_filepath": "a.wav"}\n{"audio_filepath": "b.wav"}\n', "has: audio_filepath"),
        (json.dumps({"files": JOBS}, indent=1), "no `uri`. The first has: files"),
        ('{"uri": "s3://m/a", "langauge": "en"}\n' * 2, "all fail alike.*meant to be 'language'"),
        ('{"files": [\n{"uri": "s3://m/a"},\n{"uri": "s3://m/b"}\n]}', "The first has: files"),
        ("call-001,a.wav\ncall-002,b.wav\n", "`uri`"),
        ("audio,copy\ns3://m/a.wav,s3://m/a.mp3\n", "Rename 'audio'"),
        (json.dumps(JOBS)[:-9], "breaks off at row 2"),
        (json.dumps(JOBS)[:-1], "array never ends"),
        (gzip.compress(CLEAN.encode())[:-9], "cut off or damaged"),
        ('{"destinationBucket": "m", "fileFormat": "ORC", "files": []}', "in ORC"),
    ],
)
def test_a_manifest_that_cannot_be_used_says_why(content, cause):
    with pytest.raises(PermanentFault, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("request_fields", "name", "reason"),
    [
        ({}, "a/B.WAV", None),
        ({}, "a/call.G722", None),
        ({}, "a/notes.pdf", skips.NOT_MEDIA),
        ({}, "calls.TAR.GZ", skips.ARCHIVE),
        ({"include": ["*.wav"]}, "a.mp3", skips.NOT_INCLUDED),
        ({"job": {"task": "ask"}}, "IMG_1.HEIC", None),
        ({}, "a/._b.wav", skips.NOT_MEDIA),
        ({}, "photo.jpg", skips.PICTURE),
        ({"job": {"task": "ask"}}, "photo.jpg", None),
        ({}, "a.wav/", "folder_marker"),
        ({"include": ["call-*"]}, "2026/CALL-7", None),
        ({"include": ["e\u0301[1].wav"]}, "É[1].wav", None),
        ({"exclude": ["old/*"]}, "Old/a.wav", skips.EXCLUDED),
        ({"output": "s3://m/in/out/", "include": "*"}, "out/a.wav", "own_output"),
        ({"output": "s3://m/in/", "include": "*"}, "a.wav.json", "own_output"),
        ({"output": "s3://m/"}, "a.wav", None),
    ],
)
def test_what_is_chosen(request_fields, name, reason):
    object_filter = ObjectFilter(IngestionRequest(source="s3://m/in/", **request_fields))
    assert object_filter.reason_to_skip(f"s3://m/in/{name}", name) == reason


def test_an_output_name_never_leaves_its_prefix():
    uris = [
        "s3://m/a/b.wav",
        "s3://other/b.wav",
        "https://h.test/%2e%2e/x%20y.mp3?sig=1",
        "s3://m/_summary",
    ]
    names = [name_in_manifest(uri, S3Uri("m", "list.csv")) for uri in uris]
    assert names == ["a/b.wav", "other/b.wav", "h.test/x y.mp3", "_summary~"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_a_first_accent_far_into_a_manifest_is_read(encoding):
    content = "uri\n" + "s3://media/plain.wav\n" * 20_000 + "s3://media/é.wav\n"
    assert read(content.encode(encoding))[-1] == (20_002, {"uri": "s3://media/é.wav"})


def test_manifests_in_two_encodings_that_were_joined_are_both_read():
    content = "uri\ns3://m/é\n".encode() + "s3://m/ñ\n".encode("cp1252") + "s3://m/😀\n".encode()
    assert [job["uri"][-1] for job in jobs(content)] == ["é", "ñ", "😀"]


def test_beside_uri_a_url_column_stays_metadata():
    assert jobs("uri,url\ns3://m/a,https://shop.test/7\n") == [
        {"uri": "s3://m/a", "metadata": {"url": "https://shop.test/7"}}
    ]


@pytest.mark.parametrize(
    "sentence", ['"Hello," he said.', '"Never closed', 'A 5" nail', '"One" and "two"']
)
def test_a_tsv_may_leave_quotation_marks_bare(sentence):
    found = jobs(f'uri\tsentence\ns3://m/1\t{sentence}\ns3://m/2\tHe went."\ns3://m/3\t"A\nB"\n')
    assert [job["metadata"]["sentence"] for job in found] == [sentence, 'He went."', "A\nB"]


def test_an_array_on_one_line_may_be_longer_than_a_line_may():
    uris = [f"s3://media/é/{number:060}.wav" for number in range(50_000)]
    rows = read(json.dumps(uris, ensure_ascii=False))
    assert rows == [(number, {"uri": uri}) for number, uri in enumerate(uris, 1)]


@pytest.mark.parametrize(
    "content",
    [
        "media,calls/d%C3%ADa+1%2B.wav\r\nmedia,b%2Cc.mp3\r\n",
        gzip.compress(
            b'"media","calls/d%C3%ADa+1%2B.wav","812","2026-01-05T10:00:00.000Z"\n'
            b'"media","b%2Cc.mp3","9","2026-01-05T10:00:00.000Z"\n'
        ),
    ],
    ids=["batch operations", "inventory"],
)
def test_the_keys_in_s3s_own_lists_are_decoded(content):
    assert jobs(content) == [{"uri": "s3://media/calls/día 1+.wav"}, {"uri": "s3://media/b,c.mp3"}]


def test_an_inventorys_index_gives_the_rows_of_all_its_files_and_tells_old_versions():
    files = {
        "s3://lists/1.csv.gz": gzip.compress(
            b'"media","a.wav","v2","true","false"\n"media","a.wav","v1","false","false"'
        ),
        "s3://lists/2.csv.gz": gzip.compress(b'"media","gone.wav","v2","true","true"\n'),
    }
    index = {
        "destinationBucket": "arn:aws:s3:::lists",
        "fileFormat": "CSV",
        "files": [{"key": "1.csv.gz"}, {"key": "2.csv.gz"}],
    }
    for indent in (None, 2):
        rows = read(json.dumps(index, indent=indent), files)
        assert [(number, row["uri"], row.is_current) for number, row in rows] == [
            (1, "s3://media/a.wav", True),
            (2, "s3://media/a.wav", False),
            (3, "s3://media/gone.wav", False),
        ]


@pytest.mark.parametrize("url", ["https://h.test/a.mp3;session=1", "https://h.test/a?ids=1,2"])
def test_a_urls_parameters_are_not_columns(url):
    assert jobs(f"Calls, March\n{url}\n") == [{"uri": url}]


def test_a_quoted_tsv_cell_may_span_lines_before_another_address():
    (job,) = jobs('uri\tnote\tpage\ns3://m/a\t"one\ntwo"\thttps://h.test/\n')
    assert job["metadata"] == {"note": "one\ntwo", "page": "https://h.test/"}


@pytest.mark.parametrize(
    ("rest", "version_id"),
    [
        ("PZ9ibn9D5lP6p298B7S9_ceqx1n5EJ0p", "PZ9ibn9D5lP6p298B7S9_ceqx1n5EJ0p"),
        ('"3HL4+kq%2Bx",,', "3HL4+kq+x"),
        ("1767225600123456", "1767225600123456"),
        ("v1,failed,403,AccessDenied,Denied", "v1"),
        ("", None),
        ("null", None),
        ('"812"', None),
        ('"2026-01-05T10:00:00.000Z"', None),
        ('"GLACIER_IR"', None),
        ('"false"', None),
        ('"v2","true","false"', None),
    ],
)
def test_a_version_id_is_told_from_an_inventorys_other_fields(rest, version_id):
    ((_, row),) = read(f"media,a.wav,{rest}\n")
    assert row.version_id == version_id
