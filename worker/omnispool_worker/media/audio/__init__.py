"""From a file's audio track to windows of speech."""
