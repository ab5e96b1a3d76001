"""In Chromium: a product's own page that uploads and reads, and the API's reference."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import Error, expect

from tests.support.docs import examples
from tests.support.media import tone, wav
from tests.support.web import web_server

pytestmark = pytest.mark.lengthy

RUN = "([api, key, job]) => transcribe(api, key, document.querySelector('input').files[0], job)"


def test_a_page_of_a_named_origin_uploads_in_parts_and_gets_its_transcript(browser, service):
    (script,) = examples("customers.md", "js")
    html = f"<input type=file><script>{script}</script>".encode()
    recording = {"name": "long.wav", "mimeType": "audio/wav", "buffer": wav(tone(280, 700))}
    soon = datetime.now(UTC) + timedelta(minutes=10)
    key = service.client.create_key(str(uuid.uuid4()), scope="upload", expires_at=soon).key

    def serve(_request):
        return 200, {"Content-Type": "text/html"}, html

    with web_server(serve) as app, web_server(serve) as stranger, browser.new_page() as page:
        api, url = service.another_api(cors_origins=f"{app.url}/")
        service.objects.allow_uploads_from([app.url])
        requests = []
        page.on("request", requests.append)

        def transcribe_from(origin):
            page.goto(origin)
            page.set_input_files("input", recording)
            return page.evaluate(RUN, [url, key, {"voice_detection": False, "start": 275}])

        with service.running(api):
            assert transcribe_from(app.url) == "700 Hz"
            with pytest.raises(Error, match="Failed to fetch"):
                transcribe_from(stranger.url)
    parts = [request for request in requests if request.method == "PUT"]
    assert len(parts) == 2
    assert not any(part.url.startswith(url) or "authorization" in part.headers for part in parts)


def test_the_buckets_own_cors_rules_stay_and_ours_is_replaced(cluster):
    theirs = {"AllowedOrigins": ["https://cdn.example.com"], "AllowedMethods": ["GET"]}
    cluster.s3.put_bucket_cors(Bucket="omnispool", CORSConfiguration={"CORSRules": [theirs]})
    for origin in ("https://old.example.com", "https://new.example.com"):
        cluster.objects.allow_uploads_from([origin])
    rules = cluster.s3.get_bucket_cors(Bucket="omnispool")["CORSRules"]
    origins = [rule["AllowedOrigins"] for rule in rules]
    assert origins == [["https://cdn.example.com"], ["https://new.example.com"]]


def test_the_reference_loads_nothing_from_elsewhere(browser, cluster):
    elsewhere = []
    with browser.new_page() as page:

        def refuse(route):
            elsewhere.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(cluster.url), refuse)
        page.goto(f"{cluster.url}/docs")
        expect(page.get_by_text("Submit Job")).to_be_visible()
    assert elsewhere == []
