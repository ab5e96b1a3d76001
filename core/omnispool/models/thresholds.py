"""The limits by which a worker judges a model's transcript and decides to ask again."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt

Seconds = NonNegativeFloat
Ratio = NonNegativeFloat
Probability = Annotated[float, Field(ge=0, le=1)]
# The natural logarithm of a token's probability, averaged over the tokens of a text.
Logprob = Annotated[float, Field(le=0)]
# Latin letters for each second of clear voice. Other scripts are converted by speaking time.
LettersPerSecond = NonNegativeFloat


class Thresholds(BaseModel):
    """Each field's type is its unit. A model's `thresholds` table overrides any of them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # --- The budget

    # The requests that retries may make for one window. The first transcription and the pass
    # that applies a hint are not counted, since a window cannot do without them.
    max_retry_requests: NonNegativeInt = 40
    # How many times a range may be narrowed. Five halvings leave about a second of a window.
    max_retry_depth: NonNegativeInt = 5

    # --- Loops

    # Text that zlib shrinks by more than this factor is mostly repetition. OpenAI's Whisper uses
    # the same figure.
    loop_compression: Ratio = 2.4
    # Tried in turn when greedy decoding loops or runs out of tokens.
    retry_temperatures: tuple[Annotated[float, Field(gt=0, le=2)], ...] = (0.4, 0.8)
    # A failed window this long is halved even without a pause, at the risk of cutting a word.
    min_seconds_to_halve: Seconds = 8

    # --- Music and noise

    # Above this, the voice detector has heard a voice and not a laugh, a breath or a noise.
    clear_voice: Probability = 0.7
    # A "no speech" probability this high is believed, if no language reaches `no_language`.
    no_speech: Probability = 0.4
    # Real speech, even with a strong accent, gives some language more than this.
    no_language: Probability = 0.3
    # Less voice than this can hardly hold a word, so dropping it needs no warning.
    min_word_seconds: Seconds = 0.5

    # --- Missing words

    # Readers and callers say 9 to 18 letters a second, and this is their average.
    usual_speech_rate: LettersPerSecond = 12.5
    # A sentence that was said twice and written once falls below this.
    low_speech_rate: LettersPerSecond = 8
    # Even the slowest speaker says more than this.
    impossible_speech_rate: LettersPerSecond = 4.5
    # Less voice than this is too little to measure a rate.
    min_judged_seconds: Seconds = 2
    # A retry for missing words must find this many more letters, about two words, to be kept.
    min_gained_letters: NonNegativeInt = 8
    # A pause this long may separate two takes or two speakers, and not just two words.
    turn_pause_seconds: Seconds = 0.6
    # The voice on each side of such a pause must last this long to be a reply.
    min_reply_seconds: Seconds = 0.6
    # A change of power by this factor across a pause suggests another speaker.
    turn_power_ratio: Ratio = 4
    # A silence this long suggests another speaker even at the same power.
    turn_silence_seconds: Seconds = 2
    # Timestamps are imprecise, so less voice than this between passages is not a missing word.
    min_gap_seconds: Seconds = 1
    # This much clear voice without words is a whole sentence. A model that has skipped one may
    # give its times to the next, so the rest of the transcript is not trusted.
    skipped_sentence_seconds: Seconds = 2.5
    # How far from a pause a passage may end, and still be taken to end in that pause.
    time_tolerance_seconds: Seconds = 0.6

    # --- Doubtful words

    # Below this the model is guessing. OpenAI's Whisper uses the same figure.
    guessed_logprob: Logprob = -1
    # Doubtful words in less voice than this get no warning, or every "hm" would have one.
    min_warning_seconds: Seconds = 1.5

    # --- Choosing a language

    # At this probability or above, a detected language is taken without comparing transcripts.
    sure_language: Probability = 0.9
    # Models confuse related languages, so a relative of the main language needs this much to win.
    sure_related_language: Probability = 0.95
    # Below this, a detection is doubtful. The result warns if no window reaches it.
    unsure_language: Probability = 0.5
    # Below this, a detection says nothing, and the recording's main language is used.
    unknown_language: Probability = 0.25
    # The window is also transcribed in the main language if that is at least this likely.
    possible_language: Probability = 0.005
    # The runner-up language is also tried if it has this share of the likeliest one's probability.
    close_language_share: Ratio = 0.4
    # A detection from less voice than this is trusted less, since accents cause confident mistakes.
    sure_language_seconds: Seconds = 3
    # A first window with this much voice and a sure language does not wait for the next windows.
    no_vote_seconds: Seconds = 5

    # --- Finding a change of language within a window

    # A runner-up below this is never taken for a second language.
    faint_rival: Probability = 0.003
    # Replaces `faint_rival` for a language that the model is known to detect too readily.
    faint_unreliable_rival: Probability = 0.1
    # If the runner-up language reaches this, or half the likeliest one's probability, the language
    # of every utterance is detected.
    strong_rival: Probability = 0.25
    # Noise and accents spread the probability over many languages, and a second language does not.
    # If the runner-up has this many times the probability of all the rest, the least sure
    # utterance is examined.
    rival_lead: Annotated[Ratio, Field(gt=0)] = 1.5
    # Words this unlikely may be a translation of speech in another language.
    translated_logprob: Logprob = -0.9
    # What a change of language costs, in log-probability, so one unsure utterance causes none.
    language_change_cost: NonNegativeFloat = 1.2

    # --- A model that cannot be told the language

    # Words less sure than this may be gibberish, so the language of their sound is identified.
    suspect_logprob: Logprob = -0.2

    # --- Whisper's shortcuts

    # A window up to this long is transcribed without timestamps, since Whisper then mishears less.
    # Little is lost, as Whisper's own segments are about this long.
    max_untimed_seconds: Seconds = 10
