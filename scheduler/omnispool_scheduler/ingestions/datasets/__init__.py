"""The scheduler's work on data sets: finding their files, unpacking media, and writing new ones."""
