"""Known voices: taking one from a recording, and finding them in another."""
