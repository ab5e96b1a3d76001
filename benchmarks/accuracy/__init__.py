"""Word times, speakers and subtitles against right answers and peers, and what they cost."""
