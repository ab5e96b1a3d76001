"""A job's shots: storing their keyframes, reading their text, and asking about them."""
