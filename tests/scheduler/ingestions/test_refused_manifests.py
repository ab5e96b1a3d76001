import pytest

from tests.support.prefixes import Prefix


# The second is read for so long that the lister has to renew its lease meanwhile.
@pytest.mark.parametrize("rows", [4500, pytest.param(400_000, marks=pytest.mark.slow)])
def test_a_late_bare_redact_is_refused_before_any_job_and_can_be_mended(service, rows):
    prefix, client = Prefix(service), service.client
    row = f"{prefix.source}a.wav"
    text = "uri,redact\n" + f"{row},\n" * rows + f"{row},name\n"
    prefix.put({"a.wav": 300, "list.csv": text.encode()})
    refused = prefix.run(manifest=f"{prefix.source}list.csv")
    assert (refused.status, refused.error.code) == ("failed", "invalid_manifest")
    assert (refused.chosen.objects, list(client.jobs(ingestion=refused.id))) == (0, [])

    prefix.put({"list.csv": f"uri,metadata.redact,words\n{row},name,120\n".encode()})
    client.wait_for_ingestion(client.retry_ingestion(refused.id).id, 60)
    (outcome,) = client.outcomes(refused.id)
    assert (outcome.text, outcome.metadata) == ("300 Hz", {"redact": "name", "words": "120"})
