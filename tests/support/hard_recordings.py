"""The right answers for real recordings that other tools get silently wrong."""

A = "I really liked that account of himself better than anything else he said"
B = "He should make inquiries as to symptoms and time at which food or medicine was last taken"
C = "You don't mean that you thought me so silly"
SPLIT = {"channels": "split"}

# Each file's options, what is said on each channel, and its warnings.
HARD = {
    "takes_3_apart.flac": ({}, [f"{C} " * 3], set()),
    "said_10.flac": ({}, [f"{C} " * 10], set()),
    "bleed_20.flac": (SPLIT, [A, B], set()),
    "bleed_40.flac": (SPLIT, [A, B], set()),
    "dual_mono.flac": (SPLIT, [A], {"channels_not_separate"}),
    "six_channels.flac": ({}, [A], set()),
    "surround.ac3": ({}, [B], set()),
    "tracks_hiss_then_mic.mkv": ({}, [B], {"other_tracks"}),
    "wav49_odd.wav": ({}, [A], set()),
    **{f"call.{end}": ({}, [A], {"format_assumed"}) for end in ("gsm", "g722", "sln", "vox")},
    **dict.fromkeys(
        [
            "six_channels_two_microphones.wav", "joined.wav", "joined.m4a", "joined_fragmented.mp4",
            "chained_mono_stereo.opus", "chained_vorbis_rate_change.ogg", "pid_change.ts",
        ],
        ({}, [f"{A} {B}"], set()),
    ),
}  # fmt: skip

# The languages that are spoken in each file, in order.
LANGUAGES = {
    "hard/switch_en_es.flac": ["en", "es"],
    "hard/switch_en_fr.flac": ["en", "fr"],
    "hard/switch_long.flac": ["en", "de", "es", "en"],
    "hard/music_intro_es.flac": ["es"],
    "conversations/trn04.flac": ["en"],
}
MUSIC_SECONDS = 42  # with which music_intro_es.flac begins

# The options for hinted_name.flac, and what is said in it.
HINT = {"language": "en", "hint": "Fatty Coon, Mr. Crow, Brownie Beaver, Peter Mink"}
HINTED_PHRASES = ("Peter Mink caught a monstrous eel", "Fatty Coon was confined")
