"""Erasing jobs, ingestions and owners.

The transaction that deletes rows also queues "cleanups": S3 prefixes whose objects are to be
deleted afterwards. A crash between the two therefore leaves nothing behind for good.
"""
