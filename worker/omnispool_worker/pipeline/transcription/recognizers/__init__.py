"""The implementations of `Recognizer`."""
