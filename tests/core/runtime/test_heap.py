import subprocess
import sys

import psutil

from tests.support.cluster import eventually

# Every tenth block is kept, so glibc cannot shrink the heap by itself.
FREES_MOST_OF_ITS_HEAP = """
from omnispool.runtime import heap
blocks = [b"x" * 100_000 for _ in range(2000)][9::10]
print(flush=True)
input()
heap._CHECK_SECONDS = 0.1
heap.trim_heap_when_idle()
input()
"""


def test_an_idle_process_returns_the_memory_that_it_has_freed():
    command = [sys.executable, "-uc", FREES_MOST_OF_ITS_HEAP]
    with psutil.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        process.stdout.readline()
        before = process.memory_info().rss
        process.stdin.write(b"\n")
        eventually(lambda: process.memory_info().rss < before - 100_000_000, 20)
        process.stdin.write(b"\n")
