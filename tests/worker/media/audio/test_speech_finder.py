"""Choosing channels and tracks by where the speech is."""

import av
import numpy as np
import pytest
from scipy import signal

from benchmarks.corpus import read_samples
from omnispool_worker.media.audio.mixing import FRAME_SECONDS
from omnispool_worker.samples import SENTENCES, speech_samples
from tests.support.decoding import decode_speech
from tests.support.media import RATE, SHARED, Muxer, music, needs_recordings, noise, silence, wav
from tests.support.voices import ONE, OTHER

SECONDS = 3 * len(OTHER) // RATE


def starting_at(seconds, sound):
    return np.pad(sound, (round(seconds * RATE), SECONDS * RATE))[: SECONDS * RATE]


def voice_by_channel(channels, **options):
    found = decode_speech(wav(np.stack(channels, axis=1)), **options)
    frames = {}
    for speech in found.windows:
        window = speech.window
        frames.setdefault(speech.channel, set()).update(window.sources[window.voiced].tolist())
    return frames, found.warnings


def seconds_apart(frames, others):
    """How much of the first voice is more than a moment from any of the second."""
    near = {frame + step for frame in others for step in range(-8, 9)}
    return len(frames - near) * FRAME_SECONDS


def reverberant(sound):
    room = noise(0.3, 1) * np.exp(-np.arange(round(0.3 * RATE)) / 700) / 25
    room[40] += 0.7
    return signal.fftconvolve(sound, room)[: len(sound)]


PATHS = {
    "direct": lambda sound: sound,
    "late": lambda sound: np.roll(sound, RATE * 15 // 100),
    "very late": lambda sound: np.roll(sound, RATE * 6 // 10),
    "muffled": lambda sound: signal.lfilter(*signal.butter(2, 1200, fs=RATE), sound),
    "reverberant": reverberant,
}
# The second starts to speak before the first has ended.
LEFT, RIGHT = starting_at(0, ONE) / 2, starting_at(len(ONE) / RATE - 2, OTHER) / 2


@pytest.mark.parametrize("decibels", [-20, -30, -40])
@pytest.mark.parametrize("path", PATHS)
def test_bleed_is_left_out_and_real_overlap_is_kept(path, decibels):
    hiss, share = noise(SECONDS, 1e-4), 10 ** (decibels / 20)
    clean, _ = voice_by_channel([LEFT + hiss, RIGHT + hiss[::-1]], split=True)
    leaky = [
        LEFT + share * PATHS[path](RIGHT) + hiss,
        RIGHT + share * PATHS[path](LEFT) + hiss[::-1],
    ]
    found, warnings = voice_by_channel(leaky, split=True)
    assert warnings == set()
    for channel in (0, 1):
        assert seconds_apart(found[channel], clean[channel]) < 0.2
        assert seconds_apart(clean[channel], found[channel]) < 0.2


def test_a_very_quiet_caller_who_talks_over_the_agent_is_kept():
    quiet = starting_at(1, OTHER) / 40
    alone, _ = voice_by_channel([quiet])
    found, _ = voice_by_channel([LEFT, quiet], split=True)
    assert seconds_apart(alone[None], found[1]) == 0


@pytest.mark.parametrize(
    "copy",
    [LEFT, LEFT * 0.7, -LEFT, np.roll(LEFT, 300)],
    ids=["same", "softer", "inverted", "late"],
)
def test_the_same_speech_on_two_channels_is_given_once_with_a_warning(copy):
    found, warnings = voice_by_channel([LEFT, copy], split=True)
    assert (set(found), warnings) == ({0}, {"channels_not_separate"})


def test_splitting_one_channel_warns():
    assert voice_by_channel([LEFT], split=True)[1] == {"channels_not_separate"}


@pytest.mark.parametrize("channel", range(6))
def test_every_microphone_of_a_six_channel_recorder_is_heard(channel):
    """FLAC calls any six channels 5.1, whose fourth is for a subwoofer."""
    channels = np.stack([noise(SECONDS, 1e-4)] * 6)
    channels[channel], channels[(channel + 1) % 6] = LEFT, RIGHT
    found = decode_speech(surround(channels))
    both, _ = voice_by_channel([LEFT + RIGHT])
    heard = {f for s in found.windows for f in s.window.sources[s.window.voiced].tolist()}
    assert seconds_apart(both[None], heard) < 0.2


def surround(channels):
    muxer = Muxer("flac")
    stream = muxer.output.add_stream("flac", rate=RATE, layout="5.1")
    frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(channels, "f4"), "fltp", "5.1")
    frame.sample_rate = RATE
    muxer.output.mux([*stream.encode(frame), *stream.encode(None)])
    return muxer.finish()


def likeness_to_dialogue(data, dialogue):
    (window,) = [speech.window for speech in decode_speech(data).windows]
    wanted = dialogue[: len(dialogue) // 512 * 512].reshape(-1, 512)[window.sources[window.voiced]]
    return np.corrcoef(window.frames[window.voiced].ravel(), wanted.ravel())[0, 1]


def test_dialogue_is_not_drowned_by_the_music_on_other_channels():
    dialogue, loud = LEFT / 4, music(SECONDS, 0.5)
    in_surround = surround([loud, loud, dialogue, silence(SECONDS), loud / 2, loud / 2])
    assert likeness_to_dialogue(in_surround, dialogue) > 0.9
    assert likeness_to_dialogue(wav(np.stack([loud, dialogue], axis=1)), dialogue) > 0.9


@pytest.mark.parametrize("first", [noise(SECONDS, 0.002), music(SECONDS)], ids=["hiss", "music"])
def test_a_track_with_speech_is_preferred_to_the_default_one_without(first):
    muxer = Muxer("matroska")
    muxer.audio("flac", first)
    muxer.audio("flac", starting_at(1, speech_samples(next(iter(SENTENCES)))))
    found = decode_speech(muxer.finish())
    assert (found.summary.track, len(found.windows)) == (1, 1)


@needs_recordings
def test_music_that_passes_for_a_voice_does_not_win_the_choice_of_track():
    muxer = Muxer("matroska")
    muxer.audio("flac", read_samples(SHARED / "hard/music_intro_es.flac")[: 41 * RATE])
    muxer.audio("flac", ONE)
    assert decode_speech(muxer.finish()).summary.track == 1


@pytest.mark.parametrize("pause", [0.3, 1.01, 5])
def test_a_sentence_and_its_replays_are_in_windows_of_their_own(pause):
    first, second, _ = map(speech_samples, SENTENCES)
    takes = [first, first / 3, second, first]
    found = decode_speech(
        wav(np.concatenate([part for take in takes for part in (take, silence(pause))]))
    )
    assert len(found.windows) == 3
    assert len(decode_speech(wav(ONE)).windows) == 1
