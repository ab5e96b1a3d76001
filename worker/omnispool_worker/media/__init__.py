"""Turns any media file into normalised audio and video frames.

Files come from users, so this code runs in isolated decoder processes, which do not load torch. A
decoder's long-running generators yield None now and then to show that they have not hung.
"""
