"""Naming voices, on made-up embeddings whose owners are known."""

from itertools import groupby

import numpy as np
import pytest

from omnispool_worker.helper_models.messages import HELPER_MESSAGES, SettleSpeakers, WindowVoices
from omnispool_worker.helper_models.speakers.diarization import settle_speakers
from omnispool_worker.helper_models.speakers.turns import speakers_of_words

PEOPLE = np.eye(8, 32)
TURN = 100  # frames, which is 3.2 s


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype("f4")


def settle(order, least=None, most=None, people=PEOPLE):
    """Each window has one turn, and each turn has one word."""
    random, windows = np.random.default_rng(0), []
    for turn, person in enumerate(order):
        vector = unit(people[[person]] + random.normal(0, 0.06, (1, 32)))
        voices = WindowVoices(
            sources=np.arange(TURN) + turn * TURN,
            at_once=np.ones(TURN, "u1"),
            clip_of_frame=np.zeros(TURN, int),
            chunk_starts=np.array([0]),
            voices=np.full((1, 1, TURN), 100, "u1"),
            embeddings=vector,
            narrowband_embeddings=-vector,
            is_narrowband=np.array([False]),
            is_utterance=np.array([True]),
        )
        windows.append(HELPER_MESSAGES.encode(voices))
    times = np.arange(len(order))[:, None] * 3200 + [100, 400]
    return settle_speakers(SettleSpeakers(windows, times, np.full(len(order), 2), 0.3, least, most))


def test_people_are_counted_and_numbered_by_first_appearance():
    found = settle([5, 2, 5, 7, 7, 2])
    assert found.word_speakers == [0, 1, 0, 2, 2, 1]
    assert found.turns == [(0, 3.2, 0), (3.2, 6.4, 1), (6.4, 9.6, 0), (9.6, 16, 2), (16, 19.2, 1)]


def test_someone_who_returns_after_hours_has_the_same_number():
    order = [0, 1, 0, 1, 0, *np.random.default_rng(1).integers(1, 5, 5000).tolist(), 0, 0]
    numbers = {person: number for number, person in enumerate(dict.fromkeys(order))}
    assert settle(order).word_speakers == [numbers[person] for person in order]


@pytest.mark.parametrize(
    ("least", "most", "count"), [(1, 1, 1), (None, 2, 2), (2, 9, 3), (4, None, 4), (5, 5, 5)]
)
def test_the_count_keeps_to_its_bounds(least, most, count):
    found = settle([0, 1, 2] * 6, least, most)
    assert {speaker for _, _, speaker in found.turns} == set(range(count))


def test_there_are_no_more_speakers_than_clips():
    assert settle([0, 0], least=3).word_speakers == [0, 1]


def test_the_count_is_in_doubt_only_between_clearly_two_voices_and_clearly_one():
    def counts(similarity, **bounds):
        people = np.array(
            [PEOPLE[0], similarity * PEOPLE[0] + (1 - similarity**2) ** 0.5 * PEOPLE[1]]
        )
        found = settle([0, 1] * 10, people=people, **bounds)
        return len(set(found.word_speakers)), found.other_count

    similarities = np.linspace(0.5, 1, 21)
    assert [key for key, _ in groupby(map(counts, similarities))] == [
        (2, None),
        (2, 1),
        (1, 2),
        (1, None),
    ]
    assert {counts(each, least=2, most=2) for each in similarities} == {(2, None)}


def test_words_with_no_voice_found_are_one_speakers_turn():
    command = SettleSpeakers([], np.array([[1000, 2000]]), np.array([2]), 0.3, None, None)
    assert settle_speakers(command).turns == [(1, 2, 0)]


def test_a_sentence_keeps_its_speaker_through_a_murmur_and_up_to_a_loose_boundary():
    turns = [(0, 2.8, 0), (1, 1.6, 1), (2.8, 5, 1)]
    times = np.array([(index / 2, index / 2 + 0.5) for index in range(10)], "f4") + 0.1
    ends = np.array([0, 0, 0, 0, 0, 2, 0, 0, 0, 2])
    assert speakers_of_words(turns, times, ends) == [0] * 6 + [1] * 4
