"""The API behind ops/nginx/omnispool.conf, under a root path."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from playwright.sync_api import expect

from omnispool import Client
from omnispool.errors import SetupError
from omnispool.settings import load_settings
from omnispool_cli.stack.folder import free_port
from tests.support.media import tone, wav
from tests.support.production import Nginx, open_folder, our_nginx
from tests.support.scripted import script

pytestmark = pytest.mark.lengthy

SOUND = wav(tone(1, 700))


@pytest.fixture(scope="module")
def proxy(service):
    """Its usual timeout is a second, where nginx's is a minute."""
    api, url = service.another_api(root_path="speech/")
    with open_folder() as folder:
        nginx = our_nginx(folder, [url], "/speech", "proxy_read_timeout 1s;")
        nginx.api_url, nginx.root = url, f"{nginx.url}/speech"
        with service.running(api, nginx):
            yield nginx


def test_the_client_and_every_address_that_we_give_keep_the_root_path(service, proxy):
    client, http = Client(proxy.root, service.key), service.http_as(service.key, proxy.url)
    job = client.submit(SOUND + bytes(3_000_000), **script())
    assert client.wait(job.id, 60).result.text == "700 Hz"
    assert [segment.text for segment in client.stream(job.id)] == ["700 Hz"]
    posted = http.post("/speech/v1/jobs", json={"inputs": [{"uri": "s3://media/none"}]})
    assert http.get(posted.headers["Location"]).json()["id"] == posted.json()["id"]
    assert http.get("/speech/openapi.json").json()["servers"] == [{"url": "/speech"}]
    assert "/speech/openapi.json" in http.get("/speech/docs").text
    assert http.get("/speech/static-offline-docs/swagger-ui.css").is_success
    assert http.get("/speech", follow_redirects=True).url.path == "/speech/dashboard/sign-in"


def test_a_proxy_may_also_take_the_root_path_off(service, proxy):
    direct = service.http_as(service.key, proxy.api_url)
    assert direct.get("/readyz").is_success
    assert direct.get("/dashboard/static/icon.svg").is_success
    assert direct.get("/dashboard").headers["Location"] == "/speech/dashboard/sign-in"


@pytest.mark.slow
def test_the_dashboard_works_under_it(service, proxy, browser):
    page, failed = browser.new_page(), []
    page.on("response", lambda reply: reply.status >= 400 and failed.append(reply.url))
    page.goto(proxy.root)
    page.get_by_label("API key").fill(service.key)
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Try a file", exact=True).click()
    page.locator("input[type=file]").set_input_files(
        {"name": "a.wav", "mimeType": "", "buffer": SOUND}
    )
    page.locator("main button").click()
    expect(page.locator("h1 .badge")).to_have_text("succeeded")
    assert page.url.startswith(f"{proxy.root}/dashboard/jobs/")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("API key")).to_be_visible()
    assert (failed, page.context.cookies()) == ([], [])


@pytest.mark.slow
def test_openais_routes_outlast_the_usual_timeout(service, proxy):
    theirs = openai.OpenAI(base_url=f"{proxy.root}/v1", api_key=service.key, max_retries=0)
    extra = script(sleep=2)
    reply = theirs.audio.transcriptions.create(
        model="scripted", file=SOUND, prompt=extra.pop("hint"), extra_body=extra
    )
    assert reply.text == "700 Hz"


def test_with_no_api_nginx_answers_as_the_api_would(service, folder):
    with service.running(our_nginx(folder, [f"http://127.0.0.1:{free_port()}"])) as nginx:
        for path in ("/v1/jobs", "/v1/chat/completions"):
            reply = httpx.post(nginx.url + path, json={})
            assert (reply.status_code, reply.json()["error"]["code"]) == (503, "unavailable")
            assert reply.headers["Retry-After"]


@pytest.mark.slow
def test_waits_and_streams_get_through_an_nginx_with_its_defaults(service, folder, submit):
    nginx = Nginx(folder)
    nginx.write(
        f"server {{ listen 127.0.0.1:{nginx.port}; location / {{ proxy_pass {service.url}; }} }}"
    )
    with service.running(nginx), ThreadPoolExecutor() as pool:
        client, job = Client(nginx.url, service.key, retries=0), submit(steps={"sleep": 65})
        polled = pool.submit(client.get, job.id, 60)
        streamed = pool.submit(list, client.stream(job.id))
        assert client.wait(job.id).status == "succeeded"
        assert (polled.result().status, len(streamed.result())) == ("running", 1)


@pytest.mark.parametrize("path", ["/a b", "/a/../b", "https://a/b", "/v1", "/a//b"])
def test_a_root_path_that_would_not_work_is_refused(monkeypatch, path):
    monkeypatch.setenv("OMNISPOOL_ROOT_PATH", path)
    with pytest.raises(SetupError, match="OMNISPOOL_ROOT_PATH"):
        load_settings(need_database=False)
