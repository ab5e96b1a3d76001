import pytest
from pydantic import SecretStr

from omnispool.settings import Settings
from omnispool_worker.preflight.checks import check_helper_models


@pytest.mark.parametrize(
    ("entry", "level", "detail"),
    [
        ('family = "ge2e"\nweights = "package:resemblyzer"\nfile = "pretrained.pt"', "ok", "own"),
        ('family = "ge2e"\nweights = "package:not_here"', "failed", "omnispool install-engine"),
        ('family = "wespeaker"\nweights = "/"', "failed", "needs `file`"),
        ('family = "wespeaker"\nweights = "/no/such.onnx"', "failed", "do not exist"),
        ('family = "wespeaker"\nweights = "no/such"\nfile = "a"', "warning", "not downloaded"),
        ('family = "pyannote"\nweights = "/"', "failed", "It may be: ge2e, wespeaker-resnet34."),
    ],
)
def test_doctor_says_what_is_wrong_with_a_helper_model(tmp_path, entry, level, detail):
    (path := tmp_path / "models.toml").write_text(f"[helpers.own]\n{entry}")
    settings = Settings(database_url=SecretStr(""), catalogue=path, embedding_model="own")
    finding = {each.subject: each for each in check_helper_models(settings)}["embedding model"]
    assert finding.level == level
    assert detail in finding.detail
