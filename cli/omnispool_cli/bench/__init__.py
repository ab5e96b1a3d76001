"""Measuring a model on the user's own hardware, for `omnispool bench`."""
