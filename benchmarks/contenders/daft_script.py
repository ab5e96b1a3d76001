"""A plain Daft script that decodes each clip of a Parquet file, and writes a table of texts."""

import io
import os
import sys
import time

os.environ["DO_NOT_TRACK"] = "true"

import daft
import soundfile


@daft.func(use_process=False)
def transcribe(clip: bytes) -> str:
    samples, _ = soundfile.read(io.BytesIO(clip), dtype="float32")
    return f"{len(samples)} samples"  # an engine that answers at once


if __name__ == "__main__":
    started, rows = time.perf_counter(), daft.read_parquet(sys.argv[1])
    texts = rows.with_column("text", transcribe(rows["audio"]["bytes"])).exclude("audio")
    texts.write_parquet(sys.argv[2])
    print(time.perf_counter() - started)
