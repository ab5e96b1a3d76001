"""From any file to normalised audio and frames. It runs in helper processes, without torch."""
