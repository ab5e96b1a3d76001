"""Commands import what they need when they run, so that the client ones start quickly."""
