"""Each feature through each way in, beside the least that it could cost."""
