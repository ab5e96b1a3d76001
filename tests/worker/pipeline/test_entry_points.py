import asyncio
from types import SimpleNamespace

from omnispool.storage.objects import ObjectRange
from omnispool_worker.media.container import MediaLimits, MediaName
from omnispool_worker.media.decoder.block_file import BlockFile
from omnispool_worker.pipeline.entry_points import EntryPoints
from omnispool_worker.pipeline.sources import ObjectVersion, S3Source
from tests.support.media import encode, tone


def test_many_ranges_of_one_mp3_share_a_few_scans_and_each_starts_near_itself():
    content, scans = encode("mp3", "libmp3lame", tone(200)), []
    whole = ObjectRange(content, len(content), "etag")
    source = S3Source(None, ObjectVersion("s3://media/a.mp3", "etag"), whole)

    async def decode(command, _source):
        scans.append(command)
        file = BlockFile(len(content), lambda offset, length: content[offset : offset + length])
        for message in filter(None, command.run(file)):
            yield message

    async def run_up_for(start):
        attempt = SimpleNamespace(
            spec=SimpleNamespace(start=start),
            work=SimpleNamespace(step=None),
            sources=[source],
            input_name=lambda _: MediaName("a.mp3", "mp3"),
            limits=MediaLimits(1000, 1),
            budgets=SimpleNamespace(decode=decode),
        )
        return start - (await entry_points.find(attempt)).seconds

    async def run_ups():
        return await asyncio.gather(*map(run_up_for, range(30, 200, 2)))

    entry_points = EntryPoints()
    assert all(1 <= seconds < 7 for seconds in asyncio.run(run_ups()))
    assert len(scans) == 5
