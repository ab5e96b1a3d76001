"""Transcripts, word times, speakers and subtitles against right answers and peers."""
