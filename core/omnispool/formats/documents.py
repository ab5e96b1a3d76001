"""A transcript as a document to read: Markdown, or Word's DOCX."""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from omnispool.formats.options import RenderOptions
from omnispool.schemas.results import Result, Segment
from omnispool.storage.uris import without_secrets
from omnispool.text import clock, join_phrases
from omnispool.transcripts.text import paragraphs_of
from omnispool.words import ends_a_sentence

# A paragraph ends at a sentence's end if a pause of _PAUSE_SECONDS follows or it has reached
# _ENOUGH_CHARACTERS. At _MOST_CHARACTERS it ends even in the middle of a sentence.
_PAUSE_SECONDS, _ENOUGH_CHARACTERS, _MOST_CHARACTERS = 2.5, 600, 1500
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&$^@!{}]|^[-+=:]|:(?=//)")


class _Block(NamedTuple):
    text: str
    heading_level: int = 0  # 0 for a paragraph
    # The speaker and time, which are shown in bold before the text.
    lead: str = ""


def _blocks(result: Result, options: RenderOptions) -> Iterator[_Block]:
    name = options.recording
    name = without_secrets(name).partition("?")[0] if name.startswith("http") else name
    yield _Block(name.rpartition("/")[2] or "Transcript", 1)
    for question, answer in (result.answers or {}).items():
        if answer.text:
            yield _Block(question[:1].upper() + question[1:], 2)
            yield from map(_Block, filter(str.strip, answer.text.splitlines()))
    if result.answers:
        yield _Block("Transcript", 2)
    for segments in _paragraphs(result.segments):
        lead = " ".join(filter(None, [segments[0].label, f"[{clock(segments[0].start)}]"]))
        yield _Block(join_phrases([segment.text for segment in segments]), lead=lead)
    if not result.segments:
        yield from map(_Block, filter(str.strip, result.text.splitlines()))


def _paragraphs(segments: list[Segment]) -> Iterator[list[Segment]]:
    has_its_own = any(segment.starts_paragraph for segment in segments)
    for first, *others in paragraphs_of(segments):
        paragraph, length = [first], len(first.text)
        for segment in others:
            last = paragraph[-1]
            is_due = length >= _ENOUGH_CHARACTERS or segment.start - last.end >= _PAUSE_SECONDS
            ends = length >= _MOST_CHARACTERS or (is_due and ends_a_sentence(last.text))
            if ends and not has_its_own:
                yield paragraph
                paragraph, length = [], 0
            paragraph.append(segment)
            length += len(segment.text)
        yield paragraph


def _as_markdown_text(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", " ".join(_NOT_IN_XML.sub(" ", text).split()))
    return re.sub(
        r"^(\d+|\(?[a-zA-Z]{1,4})([.)])(?= |$)", r"\1\\\2", escaped
    )  # unescaped, a leading "1." or "a)" would start a list


def to_markdown(result: Result, options: RenderOptions) -> str:
    lines = []
    for text, level, lead in _blocks(result, options):
        opening = f"**{_as_markdown_text(lead)}** " if lead else f"{'#' * level} ".lstrip()
        lines.append(f"{opening}{_as_markdown_text(text)}\n")
    return "\n".join(lines)


def to_docx(result: Result, options: RenderOptions) -> bytes:
    import docx  # imported late, since it loads lxml, which nothing else needs

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    # Insert before an empty last paragraph, since `add_paragraph` scans the whole body each time.
    end = document.add_paragraph()
    for text, level, lead in _blocks(result, options):
        paragraph = end.insert_paragraph_before(style=f"Heading {level}" if level else None)
        if lead:
            paragraph.add_run(f"{_NOT_IN_XML.sub(' ', lead)} ").bold = True
        paragraph.add_run(_NOT_IN_XML.sub(" ", text))
    document.save(saved := io.BytesIO())
    return _without_dates(saved)


def _without_dates(archive: io.BytesIO) -> bytes:
    """Removes the ZIP's timestamps, so that an unchanged result always gives the same bytes."""
    with ZipFile(archive) as dated, ZipFile(copy := io.BytesIO(), "w") as undated:
        for name in dated.namelist():
            undated.writestr(ZipInfo(name), dated.read(name), ZIP_DEFLATED)
    return copy.getvalue()
