"""Cutting a video into shots, each with a keyframe, from frames that are decoded anyway."""
