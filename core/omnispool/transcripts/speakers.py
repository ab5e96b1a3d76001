"""A result's turns and speakers: renaming them, and the figures about each."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from omnispool.schemas.results import Result, Speaker, Turn
from omnispool.words import split_words

_LONGEST_PAUSE_IN_A_TURN_SECONDS = 2
# Speech shorter than the first value is only a listener's "mm-hm", and does not take the floor. An
# overlap shorter than the second is two people starting together, not an interruption.
_LEAST_TO_TAKE_THE_FLOOR_SECONDS, _LEAST_OVERLAP_SECONDS = 1.0, 0.3


def set_turns(result: Result, turns: Iterable[Turn], names: Iterable[str]) -> None:
    """Sets the result's `turns`, and its `speakers` in the order of `names`."""
    result.turns = sorted(turns, key=lambda turn: turn.start)
    seconds: defaultdict[str, float] = defaultdict(float)
    for turn in result.turns:
        seconds[turn.speaker] += turn.end - turn.start
    words: Counter[str | None] = Counter()
    for segment in result.segments:
        words[segment.speaker] += len(segment.words or split_words(segment.text))
    floors = _floors(result.turns)
    longest: defaultdict[str, float] = defaultdict(float)
    talking: defaultdict[str, float] = defaultdict(float)
    for floor in floors:
        longest[floor.speaker] = max(longest[floor.speaker], floor.end - floor.start)
        talking[floor.speaker] += floor.end - floor.start
    interruptions = _interruptions(result.turns, floors)
    result.speakers = [
        Speaker(
            name=name,
            seconds=round(seconds[name], 3),
            words_per_minute=round(60 * words[name] / talking[name], 1) if talking[name] else 0,
            longest_turn=round(longest[name], 3),
            interruptions=interruptions[name],
        )
        for name in names
    ]


def _floors(turns: list[Turn]) -> list[Turn]:
    """Joins a speaker's turns across short pauses, unless someone else has taken over."""
    floors: list[Turn] = []
    latest: dict[str, Turn] = {}
    holder = None
    for turn in turns:
        own = latest.get(turn.speaker)
        pause = turn.start - own.end if own else _LONGEST_PAUSE_IN_A_TURN_SECONDS
        if own and (
            pause <= 0 or (pause < _LONGEST_PAUSE_IN_A_TURN_SECONDS and holder == own.speaker)
        ):
            own.end = max(own.end, turn.end)
        else:
            own = latest[turn.speaker] = turn.model_copy()
            floors.append(own)
        is_over_another = holder is not None and latest[holder].end > turn.end
        if own.end - own.start >= _LEAST_TO_TAKE_THE_FLOOR_SECONDS and not is_over_another:
            holder = turn.speaker
    return floors


def _interruptions(turns: list[Turn], floors: list[Turn]) -> Counter[str]:
    """Counts how often each speaker began while another spoke, and went on after they stopped."""
    ends = {(floor.speaker, floor.start): floor.end for floor in floors}
    counts: Counter[str] = Counter()
    speaking: list[Turn] = []
    for turn in turns:
        speaking = [other for other in speaking if other.end > turn.start]
        end = ends.get((turn.speaker, turn.start), turn.start)
        counts[turn.speaker] += end - turn.start >= _LEAST_TO_TAKE_THE_FLOOR_SECONDS and any(
            other.speaker != turn.speaker and turn.start + _LEAST_OVERLAP_SECONDS <= other.end < end
            for other in speaking
        )
        speaking.append(turn)
    return counts


def rename_speakers(result: Result, new_names: Mapping[str, str]) -> None:
    """Renames all speakers at once, so that two can swap. Speakers given one name are merged."""
    for segment in result.segments:
        segment.speaker = segment.speaker and new_names.get(segment.speaker, segment.speaker)
        for word in segment.words or []:
            word.speaker = segment.speaker
    for turn in result.turns or []:
        turn.speaker = new_names.get(turn.speaker, turn.speaker)
    names = (new_names.get(each.name, each.name) for each in result.speakers or [])
    set_turns(result, without_overlaps(result.turns or []), dict.fromkeys(names))


def without_overlaps(turns: Iterable[Turn]) -> list[Turn]:
    """Joins one speaker's turns where they touch."""
    joined: list[Turn] = []
    latest: dict[str, Turn] = {}
    for turn in sorted(turns, key=lambda each: each.start):
        if (own := latest.get(turn.speaker)) and turn.start <= own.end:
            own.end = max(own.end, turn.end)
        else:
            joined.append(turn.model_copy())
            latest[turn.speaker] = joined[-1]
    return joined
