import asyncio
import errno
import os

import pytest
from pydantic import SecretStr

from omnispool.errors import PermanentFault, SetupError, TransientFault
from omnispool.models.catalogue import load_helper_entries
from omnispool.settings import Settings
from omnispool_worker.helper_models import pool
from omnispool_worker.helper_models.messages import FindEntities, Weights
from omnispool_worker.media.decoder.messages import Failure


@pytest.fixture
def answer_when_loading_raises(monkeypatch):
    from omnispool_worker.helper_models import process

    def answer(error):
        def load(_path):
            raise error

        monkeypatch.setitem(process._FAMILIES, "ner", (load, None))
        weights = Weights(load_helper_entries()["bert-base-ner"], "/models/names")
        return process._answer(FindEntities(weights, ["Ann"]))

    return answer


@pytest.mark.engine
@pytest.mark.parametrize(
    "error",
    [
        MemoryError(),
        RuntimeError("CUDA out of memory. Tried to allocate 20.00 MiB."),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("BFCArena::AllocateRawInternal Failed to allocate memory"),
        *(OSError(code, os.strerror(code)) for code in (errno.ENOMEM, errno.EIO, errno.EMFILE)),
    ],
)
def test_a_shortage_ends_the_process_which_has_the_job_retried(answer_when_loading_raises, error):
    with pytest.raises(type(error)):
        answer_when_loading_raises(error)


@pytest.mark.engine
def test_bad_weights_fail_the_job_for_good(answer_when_loading_raises):
    assert isinstance(answer_when_loading_raises(RuntimeError("size mismatch")), Failure)


@pytest.mark.parametrize(
    ("weights", "fault"), [("some/repository", TransientFault), ("/no/such", PermanentFault)]
)
def test_a_failed_download_is_tried_again(tmp_path, monkeypatch, weights, fault):
    def fail(_entry):
        raise SetupError("It could not be fetched.")

    monkeypatch.setattr(pool, "fetch_helper_weights", fail)
    (path := tmp_path / "models.toml").write_text(
        f'[helpers.own]\nfamily = "ner"\nweights = "{weights}"'
    )
    settings = Settings(database_url=SecretStr(""), catalogue=path, entities_model="own")
    with pytest.raises(fault, match="could not be fetched"):
        asyncio.run(pool.ModelHelpers(settings, "cpu").weights("entities"))
