"""The limits by which a worker judges a model's transcript and decides to ask again."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

Seconds = NonNegativeFloat
Ratio = NonNegativeFloat
Probability = Annotated[float, Field(ge=0, le=1)]
# The natural logarithm of a token's probability, averaged over the tokens of a text.
Logprob = Annotated[float, Field(le=0)]
# A speech rate: letters of transcript for each second of clear voice. Text in other writing systems
# is counted as the number of Latin letters that take as long to say.
LettersPerSecond = NonNegativeFloat


class Thresholds(BaseModel):
    """Each field's type is its unit. A model's `thresholds` table overrides any of them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # --- The budget

    # Retries may make this many model requests for one window of audio. The first transcription and
    # the pass that applies the job's `hint` are not counted.
    max_retry_requests: NonNegativeInt = 40
    # A retry may split faulty audio, and split a part again, to this depth. Five halvings of a
    # 30-second window leave about a second.
    max_retry_depth: NonNegativeInt = 5

    # --- Loops

    # Text that zlib shrinks by more than this factor is mostly repetition. OpenAI's Whisper uses
    # the same figure.
    loop_compression: Ratio = 2.4
    # These sampling temperatures are tried in turn when greedy decoding loops or runs out of
    # tokens.
    retry_temperatures: tuple[Annotated[float, Field(gt=0, le=2)], ...] = (0.4, 0.8)
    # A badly transcribed window at least this long is retried in halves even if it has no pause to
    # cut at, at the risk of cutting a word.
    min_seconds_to_halve: Seconds = 8

    # --- Music and noise

    # Audio counts as clear voice, and not a laugh, a breath or a noise, if the voice detector gives
    # it at least this probability.
    clear_voice: Probability = 0.7
    # Audio is dropped as not speech if the model's "no speech" probability is at least this, and no
    # language's probability reaches `no_language`.
    no_speech: Probability = 0.4
    # Audio is never dropped as not speech if some language has at least this probability. Real
    # speech reaches it even with a strong accent.
    no_language: Probability = 0.3
    # Non-speech is dropped without a warning if it has less voice than this, too little for a word.
    min_word_seconds: Seconds = 0.5

    # --- Missing words

    # The average rate of speech, which ranges from 9 to 18 letters a second. A transcript with
    # fewer letters than this predicts is checked for a skipped utterance.
    usual_speech_rate: LettersPerSecond = 12.5
    # A passage below this rate may lack words, as when a sentence said twice is written only once.
    low_speech_rate: LettersPerSecond = 8
    # A passage below this rate surely lacks words, since even the slowest speaker is faster.
    impossible_speech_rate: LettersPerSecond = 4.5
    # A passage with less voice than this is too short to be judged by its speech rate.
    min_judged_seconds: Seconds = 2
    # A retry for missing words must find this many more letters, about two words, to be kept.
    min_gained_letters: NonNegativeInt = 8
    # A pause this long within a passage is checked for a change of speaker, since models easily
    # skip a short reply.
    turn_pause_seconds: Seconds = 0.6
    # A pause counts as a change of speaker only with this much voice on each side of it.
    min_reply_seconds: Seconds = 0.6
    # A pause suggests a change of speaker if the audio's power differs by this factor across it.
    turn_power_ratio: Ratio = 4
    # A pause longer than this suggests a change of speaker even if the loudness stays the same.
    turn_silence_seconds: Seconds = 2
    # Voice between two transcribed passages counts as missing words if it lasts this long. A
    # shorter gap may be only an imprecise timestamp.
    min_gap_seconds: Seconds = 1
    # This much clear voice without any words means that the model skipped a sentence. It may then
    # have mistimed the next one, so the window's whole transcript is distrusted.
    skipped_sentence_seconds: Seconds = 2.5
    # A passage whose end time is within this distance of a pause is taken to end in that pause.
    time_tolerance_seconds: Seconds = 0.6

    # --- Doubtful words

    # Words with a mean log-probability below this count as guesses. OpenAI's Whisper uses the same
    # figure.
    guessed_logprob: Logprob = -1
    # Doubtful words get a warning only if they last this long, or every "hm" would have one.
    min_warning_seconds: Seconds = 1.5

    # --- Choosing a language

    # At this probability or above, a detected language is taken without comparing transcripts.
    sure_language: Probability = 0.9
    # Models confuse related languages. So a close relative of the recording's main language is
    # chosen for a window only if it has at least this probability.
    sure_related_language: Probability = 0.95
    # A detected language below this probability is doubtful. The result has a warning if the
    # language of every window is doubtful.
    unsure_language: Probability = 0.5
    # A detected language below this probability is ignored, and the recording's main one is used.
    unknown_language: Probability = 0.25
    # A window of uncertain language is also transcribed in the recording's main language, for
    # comparison, if that language has at least this probability.
    possible_language: Probability = 0.005
    # The runner-up language is also tried if it has this share of the likeliest one's probability.
    close_language_share: Ratio = 0.4
    # A language detected from less voice than this is trusted less, since in short audio an accent
    # can make the model confidently wrong.
    sure_language_seconds: Seconds = 3
    # The first few windows vote on the recording's main language. The very first skips waiting for
    # the vote if it has this much voice and its language reaches `sure_language`.
    no_vote_seconds: Seconds = 5

    # --- Finding a change of language within a window

    # A window is not suspected of holding a second language whose probability is below this.
    faint_rival: Probability = 0.003
    # Replaces `faint_rival` for a language that the model is known to detect too readily.
    faint_unreliable_rival: Probability = 0.1
    # If the second likeliest language reaches this probability, or half that of the likeliest, the
    # language of each utterance in the window is detected separately.
    strong_rival: Probability = 0.25
    # If the second likeliest language is this many times as likely as all the lower ones together,
    # the utterance with the least certain words has its language detected separately. Noise or an
    # accent would spread the probability over many languages instead.
    rival_lead: Annotated[Ratio, Field(gt=0)] = 1.5
    # An utterance with a mean log-probability below this has its language detected separately,
    # since the model may have translated it from another language.
    translated_logprob: Logprob = -0.9
    # When each utterance is assigned a language, every switch costs this much log-probability, so
    # that one uncertain utterance does not cause a switch.
    language_change_cost: NonNegativeFloat = 1.2

    # --- A model that cannot be told the language

    # Words with a mean log-probability below this may be gibberish from a language that the model
    # lacks, so language detection is run on their audio.
    suspect_logprob: Logprob = -0.2

    # --- Whisper's shortcuts

    # A window up to this long is transcribed without timestamps, since Whisper then mishears less.
    # Little is lost, as Whisper's own segments are about this long.
    max_untimed_seconds: Seconds = 10
