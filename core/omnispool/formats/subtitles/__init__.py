"""SubRip and WebVTT: from words to tokens, to captions, to timed cues, to files."""
