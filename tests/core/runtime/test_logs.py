"""Each way to a log is tried in a process of its own, since the hooks are the whole process's."""

import os
import subprocess
import sys

import pytest

MARKER = "zebra7private"
SETUP = """
import asyncio, logging, os, threading, warnings, structlog
from omnispool.errors import *
from omnispool.runtime import log_privacy, logs
logs.configure_logs("debug")
log, library, secret = structlog.get_logger(), logging.getLogger("library"), os.environ["SECRET"]
def fail(error):
    raise error
def caught(error, cause=None):
    try:
        try:
            fail(cause or KeyError(secret))
        except Exception:
            fail(error)
    except Exception as found:
        return found
"""


def log_of(tmp_path, code):
    (script := tmp_path / "script.py").write_text(SETUP + code)
    variables = os.environ | {"SECRET": MARKER}
    outcome = subprocess.run(
        [sys.executable, script], env=variables, capture_output=True, text=True
    )
    return outcome.stdout + outcome.stderr


# Each line of code, and what its log must still say.
WAYS = {
    "log.error('a', exc_info=caught(ValueError(secret)))": ["KeyError", "ValueError", "in fail"],
    "log.error('a', exc_info=ExceptionGroup(secret, [IndexError(secret)]))": ["IndexError"],
    "log.info('a', error=PermanentFault(Code.NOT_MEDIA, secret))": ["PermanentFault: not_media"],
    "log.info('a', error=FileNotFoundError(2, 'No', secret))": ["No such file or directory"],
    "log.info('a', error=Outage('Postgres is away.'))": ["Postgres is away."],
    "log.info('a', error=SetupError('Set a variable.'))": ["Set a variable."],
    "log.info('a', error=caught(Outage(secret), TransientFault('busy', secret)))": ["Fault: busy"],
    "log.info('a', error=Outage(f'No s3:PutObject on arn:aws:s3:::own/{secret}'))": [":::own/"],
    "log.info('a', error=RuntimeError(f'CUDA out of memory. 2 GiB\\n{secret}'))": ["memory. 2 GiB"],
    "library.error('Request %s has %d parts', secret, 3)": ["Request [withheld] has 3 parts"],
    "library.error('Schema %s', {secret: 1})": ["Schema [withheld]"],
    "library.error('Task %(name)s', {'name': secret})": ["Task [withheld]"],
    "library.error(f'Cannot read {secret}')": ["(library, script.py:"],
    "library.error('A fixed ' 'text', exc_info=caught(OverflowError(secret)))": ["OverflowError"],
    "library.error('It is gone')": ["It is gone"],
    "own = logging.getLogger('own'); own.propagate = False;"
    "own.addHandler(logging.StreamHandler());"
    "own.error('Died', exc_info=caught(EOFError(secret)))": ["EOFError"],
    "warnings.warn(secret, FutureWarning)": ["FutureWarning"],
    "t = threading.Thread(target=fail, args=[TabError(secret)]); t.start(); t.join()": ["TabError"],
    "type('A', (), {'__del__': lambda _: fail(BufferError(secret))})()": ["BufferError"],
    "loop = asyncio.new_event_loop(); loop.create_future().set_exception(NameError(secret))": [
        "NameError"
    ],
    "fail(ZeroDivisionError(secret))": ["ZeroDivisionError"],
}


def test_no_way_to_a_log_takes_users_words_there_and_each_still_says_what_happened(tmp_path):
    log = log_of(tmp_path, "\n".join(WAYS))
    assert [line for line in log.splitlines() if MARKER in line] == []
    assert [text for texts in WAYS.values() for text in texts if text not in log] == []


@pytest.mark.parametrize("code", ["fail(ValueError(secret))", "library.error('%s', secret)"])
def test_a_process_that_is_starting_shows_everything(tmp_path, code):
    assert MARKER in log_of(tmp_path, f"log_privacy.show_all_while(lambda: True)\n{code}")


def test_what_an_isolated_processes_native_code_prints_is_dropped(tmp_path):
    code = (
        "log_privacy.keep_process_private()\nos.write(2, secret.encode())\nfail(KeyError(secret))"
    )
    log = log_of(tmp_path, code)
    assert (MARKER in log, "KeyError" in log) == (False, True)
