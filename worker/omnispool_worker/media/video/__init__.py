"""From a file's pictures and sound to scenes that a model can be asked about."""
