"""Functions to call in a limited process, which imports this module."""

import os


def spin():
    while True:
        pass


def allocate():
    return len(bytearray(1_000_000_000))


def fail():
    raise ValueError


def echo(data):
    return os.getpid(), data
