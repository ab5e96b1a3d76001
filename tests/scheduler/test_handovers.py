import threading

from omnispool.ids import new_api_secret
from omnispool.schemas.ingestions import IngestionRequest
from omnispool.store import keys
from omnispool.store.ingestions.records import create_ingestion
from omnispool_scheduler.handovers import Handover
from omnispool_scheduler.ingestions.context import IngestionContext, for_each_ingestion
from omnispool_scheduler.ingestions.feeder import feed
from omnispool_scheduler.ingestions.lister import Listers


def is_given(handover):
    sleeper = threading.Thread(target=handover.wait, args=(600,), daemon=True)
    sleeper.start()
    sleeper.join(0.5)
    was_woken = not sleeper.is_alive()
    if not was_woken:
        handover.give()
        sleeper.join()
    return was_woken


def test_work_that_was_handed_over_before_a_pause_ends_that_pause_only():
    (handover := Handover()).give()
    assert [is_given(handover), is_given(handover)] == [True, False]


def test_listing_wakes_the_feeder_and_feeding_wakes_the_workers(empty, cluster):
    context = IngestionContext(empty, cluster.objects, cluster.settings)
    cluster.put("handed/a.wav", b"sound")
    key = keys.create_key(empty, new_api_secret(), "team", sources=["s3://media"])
    job = {"task": "transcribe", "model": "unhosted"}
    request = IngestionRequest(source="s3://media/handed/", job=job)
    create_ingestion(empty, request, key, None)
    for_each_ingestion(context, feed)
    assert not is_given(context.made_jobs)
    Listers(context)()
    assert is_given(context.listed_items)
    for_each_ingestion(context, feed)
    assert is_given(context.made_jobs)
