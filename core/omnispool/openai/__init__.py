"""Translates OpenAI's requests into jobs, and results into OpenAI's replies.

It is in the core package because both the API's routes and the scheduler's batches use it.
"""
