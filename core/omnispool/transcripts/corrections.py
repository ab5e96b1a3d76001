"""Applying a user's correction to a result."""

from difflib import SequenceMatcher

from omnispool.errors import Code, Refusal
from omnispool.jobs.speaker_options import check_is_a_name
from omnispool.schemas.corrections import Correction, SegmentChange
from omnispool.schemas.results import Notice, Result, Segment, Turn, WarningCode, Word
from omnispool.transcripts.replacements import Replacer
from omnispool.transcripts.speakers import rename_speakers, set_turns, without_overlaps
from omnispool.transcripts.text import text_of
from omnispool.transcripts.timing import bare, share_time
from omnispool.words import split_words

_SLIVER_SECONDS = 0.5
# A corrected segment may end this long after the recording does, because the recording's duration
# leaves out any delay before its track starts.
_PAST_THE_END_SECONDS = 1


def correct(result: Result, correction: Correction) -> None:
    """Changes the segments, turns and speakers in place.

    Call `make_next_version` afterwards, to rebuild the whole text and raise the version.
    """
    for number, change in enumerate(correction.segments):
        _change_segment(result, change, f"segments.{number}")
    if result.turns is not None:
        named = dict.fromkeys(turn.speaker for turn in result.turns)
        kept = [speaker.name for speaker in result.speakers or [] if speaker.name in named]
        set_turns(result, result.turns, dict.fromkeys([*kept, *named]))
    names = [speaker.name for speaker in result.speakers or []]
    for old, new in correction.speakers.items():
        check_is_a_name(new, "speakers")
        if old not in names:
            problem = f"names {old!r}, and the speakers are: {', '.join(names) or 'none'}."
            raise _refusal("speakers", problem)
    if any(not any(map(str.isalnum, phrase)) for phrase in correction.replacements):
        raise _refusal("replacements", "needs a letter or a digit in each key.")
    if correction.replacements:
        result.segments = list(map(Replacer(correction.replacements).apply_within, result.segments))
    if result.turns is not None:
        rename_speakers(result, {old: new.strip() for old, new in correction.speakers.items()})


def make_next_version(result: Result) -> None:
    result.text = text_of(result.segments)
    for answer in (result.answers or {}).values():
        if all(warning.code != WarningCode.OUTDATED_ANSWER for warning in answer.warnings):
            message = f"This is about version {result.version}, which has since been corrected."
            answer.warnings.append(Notice(code=WarningCode.OUTDATED_ANSWER, message=message))
    result.version += 1


def _change_segment(result: Result, change: SegmentChange, param: str) -> None:
    if change.index >= len(result.segments):
        raise _refusal(f"{param}.index", f"is past the last of {len(result.segments)} segments.")
    segment = result.segments[change.index]
    old = segment.model_copy()
    if change.text is not None:
        set_text(segment, change.text)
    if change.start is not None or change.end is not None:
        start = segment.start if change.start is None else change.start
        end = segment.end if change.end is None else change.end
        if not start <= end <= result.inputs[0].end + _PAST_THE_END_SECONDS:
            problem = f"must start before it ends, and end by {result.inputs[0].end:g} s."
            raise _refusal(param, problem)
        _move(segment, start, end)
    if change.speaker is not None:
        check_is_a_name(change.speaker, f"{param}.speaker")
        segment.speaker = change.speaker.strip()
    for word in segment.words or []:
        word.speaker = segment.speaker
    if segment.speaker and (old.speaker, old.start, old.end) != (
        segment.speaker,
        segment.start,
        segment.end,
    ):
        new = Turn(start=segment.start, end=segment.end, speaker=segment.speaker)
        result.turns = without_overlaps([*_turns_without(result.turns or [], old), new])


def set_text(segment: Segment, text: str) -> None:
    """Sets a segment's text. Kept words keep their times, and new ones share the replaced time."""
    segment.text, segment.details = " ".join(text.split()), None
    if segment.words is None:
        return
    old, spellings = segment.words, [piece.strip() for piece in split_words(segment.text)]
    words: list[Word] = []
    for tag, first, after, start, stop in differences([word.word for word in old], spellings):
        new = spellings[start:stop]
        if tag == "equal" or after - first == len(new):
            for word, spelling in zip(old[first:after], new, strict=True):
                sure = word.probability if tag == "equal" else 1
                words.append(word.model_copy(update={"word": spelling, "probability": sure}))
        elif after > first:
            words += share_time(new, old[first].start, old[after - 1].end, 1)
        else:
            earliest = words[-1].end if words else segment.start
            latest = old[first].start if first < len(old) else segment.end
            words += share_time(new, min(earliest, latest), latest, 1)
    for word in words:
        word.speaker = segment.speaker
    segment.words = words


def differences(old: list[str], new: list[str]) -> list[tuple[str, int, int, int, int]]:
    """Returns difflib's opcodes for two lists of words, ignoring case, accents and punctuation.

    A closing bracket does count, so that the redaction label "[NAME]" differs from "name".
    """
    one, other = ([bare(word) + "]" * ("]" in word) for word in words] for words in (old, new))
    return list(SequenceMatcher(None, one, other, autojunk=False).get_opcodes())


def _move(segment: Segment, start: float, end: float) -> None:
    """Sets the segment's times, and clamps its words' times to them.

    If any word would lie wholly outside the new times, all words are first rescaled to fit.
    """
    words = segment.words or []
    if any(word.end <= start or word.start >= end for word in words):
        origin, scale = words[0].start, (end - start) / (words[-1].end - words[0].start or 1)
        for word in words:
            word.start, word.end = (
                start + (time - origin) * scale for time in (word.start, word.end)
            )
    for word in words:
        word.start, word.end = (round(min(end, max(start, t)), 3) for t in (word.start, word.end))
    segment.start, segment.end, segment.unspoken = (
        start,
        end,
        segment.unspoken if start == end else None,
    )


def _turns_without(turns: list[Turn], segment: Segment) -> list[Turn]:
    """Cuts the segment's time out of its speaker's turns, and drops any very short remainder."""
    kept = []
    for turn in turns:
        if (
            turn.speaker != segment.speaker
            or turn.end <= segment.start
            or turn.start >= segment.end
        ):
            kept.append(turn)
            continue
        sides = (turn.start, segment.start), (segment.end, turn.end)
        kept += [
            Turn(start=a, end=b, speaker=turn.speaker) for a, b in sides if b - a > _SLIVER_SECONDS
        ]
    return kept


def _refusal(param: str, problem: str) -> Refusal:
    return Refusal(Code.INVALID_REQUEST, f"`{param}` {problem}", param=param)
