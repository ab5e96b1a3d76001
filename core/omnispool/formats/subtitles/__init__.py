"""Renders SubRip and WebVTT subtitles.

Words become tokens (`tokens`), one speaker's tokens are broken into captions (`captions`), all
speakers' captions are timed as cues (`cues`), and the cues are written out (`files`), with
marks on the lines that read from right to left (`direction`).
"""
