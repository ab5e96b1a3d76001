"""Pages for people. Rendered here, and kept live by one small script."""
