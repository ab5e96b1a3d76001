"""The real worker, but it takes each window to be in the language that was first detected."""

import sys

from omnispool_cli.commands.components import worker
from omnispool_worker.pipeline.transcription.fallbacks import RULES, Rule
from omnispool_worker.pipeline.transcription.findings import Problem

if __name__ == "__main__":
    RULES[Problem.MIXED_LANGUAGES] = RULES[Problem.DOUBTFUL_LANGUAGE] = Rule()
    worker(sys.argv[1])
