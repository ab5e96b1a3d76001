import pytest

from omnispool.ingestions.spec import IngestionSpec
from omnispool.schemas.ingestions import IngestionRequest
from omnispool_scheduler.ingestions.context import IngestionContext
from omnispool_scheduler.ingestions.datasets.numbered_files import write_numbered_files

pytestmark = pytest.mark.lengthy


def test_a_shorter_run_leaves_no_rows_of_an_earlier_one(service, data):
    ingestion = data.run()
    spec = IngestionSpec(ingestion.id, ingestion.owner, IngestionRequest(output=data.output))
    context = IngestionContext(service.database, service.objects, service.settings_with())

    def write(*contents):
        def fill(file, number):
            return number < len(contents) and bool(file.write(contents[number]))

        return write_numbered_files(context, spec, f"{data.output}{{}}".format, "text/plain", fill)

    uris = write(b"a", b"b", b"c")
    assert write(b"d") == uris[:1]
    assert list(map(service.read, uris)) == [b"d", b"", b""]
