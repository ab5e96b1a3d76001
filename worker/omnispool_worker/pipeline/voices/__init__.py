"""Known voices: enrolling a voice from one recording, and identifying it in others."""
