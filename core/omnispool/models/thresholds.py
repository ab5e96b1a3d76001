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
    # The model's own "no speech" counts from here on, if it also names no language.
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
    # Models' times are loose, so less voice than this outside every passage is no missing word.
    min_gap_seconds: Seconds = 1
    # This much clear voice without words is a whole sentence. A model that has skipped one may
    # give its times to the next, so the rest of the transcript is not trusted.
    skipped_sentence_seconds: Seconds = 2.5
    # How far from a pause a passage may end, and still be taken to end in that pause.
    time_tolerance_seconds: Seconds = 0.6

    # --- Doubtful words

    # Below this the model is guessing. OpenAI's Whisper uses the same figure.
    guessed_logprob: Logprob = -1
    # Doubts about less voice than this would warn of every "hm" in a conversation.
    min_warning_seconds: Seconds = 1.5

    # --- Choosing a language

    # From here on, a detected language is taken without comparing transcripts.
    sure_language: Probability = 0.9
    # Models waver between near relatives, so leaving the main language for one takes more.
    sure_related_language: Probability = 0.95
    # Below this, a detection is doubtful. The result warns if no window reaches it.
    unsure_language: Probability = 0.5
    # Below this, a detection says nothing, and the recording's main language is used.
    unknown_language: Probability = 0.25
    # The main language is worth a transcript of its own if it has at least this much.
    possible_language: Probability = 0.005
    # The runner-up is worth a transcript of its own if it has this share of the leader's chance.
    close_language_share: Ratio = 0.4
    # Accents cause confident mistakes in a few words, so only this much voice counts in full.
    sure_language_seconds: Seconds = 3
    # A first window with this much voice and a sure language does not wait for the next windows.
    no_vote_seconds: Seconds = 5

    # --- Finding a change of language within a window

    # A runner-up below this is never taken for a second language.
    faint_rival: Probability = 0.003
    # The same for a language that the model is known to name too readily.
    faint_unreliable_rival: Probability = 0.1
    # A runner-up above this, or above half of the leader, has every utterance examined.
    strong_rival: Probability = 0.25
    # Noise and accents spread their doubt over many languages, and a second language does not. A
    # runner-up with this many times the chance of all later ones has one utterance examined.
    rival_lead: Annotated[Ratio, Field(gt=0)] = 1.5
    # Words this unlikely may be a translation of speech in another language.
    translated_logprob: Logprob = -0.9
    # What a change of language costs, in log-probability, so that one unsure utterance makes none.
    language_change_cost: NonNegativeFloat = 1.2

    # --- A model that cannot be told the language

    # Words less sure than this may be gibberish, so the language of their sound is identified.
    suspect_logprob: Logprob = -0.2

    # --- Whisper's shortcuts

    # Up to here Whisper mishears less without timestamps, and its own segments are as long.
    max_untimed_seconds: Seconds = 10
