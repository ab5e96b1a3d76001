"""Searches by meaning and by picture, with the real embedding models and pgvector."""

import io
import json
import os
import shutil
import subprocess
import uuid

import numpy as np
import pytest
from PIL import Image

from benchmarks.videos import encoded, scenery, slide
from omnispool import Client
from omnispool.models.catalogue import load_catalogue
from omnispool_cli.stack.service_components import OMNISPOOL
from omnispool_worker.engine.weights import fetch_weights
from tests.support.forked_workers import forked
from tests.support.media import SHARED, needs_recordings, tone, wav
from tests.support.scripted import script

pytestmark = pytest.mark.engine

TEXT, PICTURES = "multilingual-minilm", "siglip-base"
MODELS = f"scripted,{TEXT},{PICTURES}"
# Each passage, and a search for it that shares none of its main words. A model wrote both.
PASSAGES = {
    "The parcel never arrived, so I would like my money back.": "refund for a lost delivery",
    "Water the seedlings twice a week until they flower.": "how often young plants need a drink",
    "Our revenue fell sharply in the third quarter.": "die Einnahmen sind gesunken",
    "The bridge is closed because the river has flooded.": "route bloquée par une inondation",
    "She takes two tablets after breakfast for her blood pressure.": "medication for hypertension",
    "I forgot my password and now the account is locked.": "cannot sign in",
    "The striker scored in the last minute of the match.": "un gol al final del partido",
    "We are hiring three engineers this spring.": "open technical positions",
    "Bake it for forty minutes until the crust turns golden.": "oven time for bread",
    "The telescope found a planet around a distant star.": "astronomers discover a new world",
}
# What a model saw in each of the shared videos.
DESCRIPTIONS = {
    "nasa_13013.mp4": "a worker on a lift beside a golden telescope mirror",
    "friday.mp4": "an old film of women at a telephone switchboard",
    "tears-of-steel-battle-clip-medium.webm": "a soldier with a rifle among ropes",
    "big_buck_bunny_small.mp4": "a cartoon rabbit",
    "flower.webm": "a red flower",
    "car-detection.mp4": "a car on asphalt seen from above",
    "asl_book.mkv": "a woman in an orange hoodie using sign language",
}


@pytest.fixture(scope="module")
def url(service, tmp_path_factory):
    """Of an API whose deployment has both models."""
    api, url = service.another_api(models=MODELS)
    settings = {"lease_seconds": 120, "recordings": tmp_path_factory.mktemp("embedded")}
    workers = [
        forked(service.worker(name, "tests.support.recording", **settings))
        for name in (TEXT, PICTURES)
    ]
    with service.running(api, *workers):
        yield url


@pytest.fixture
def client(service, url):
    return Client(url, service.new_key(f"owner-{uuid.uuid4()}")[0])


def submit(service, client, data, say="", **fields):
    uri = service.put(f"embedded/{uuid.uuid4()}", data)
    return client.submit(uri, **script(say=say) | fields)


def done(client, job):
    job = client.wait(job.id, 200)
    assert (job.error, job.result and job.result.warnings) == (None, [])
    return job


def stored_vectors(service, job, model):
    query = (
        "SELECT embedding::text FROM vectors WHERE job_id = :id AND model = :model ORDER BY number"
    )
    return np.array([json.loads(row[0]) for row in service.sql(query, id=job.id, model=model)])


def test_a_passage_is_found_in_other_words_and_other_languages(service, client, url):
    jobs = [submit(service, client, wav(tone(1)), text, embed=True) for text in PASSAGES]
    for job in jobs:
        done(client, job)
    found = {
        text: [hit.text for hit in client.search(query, by="meaning", limit=3)]
        for text, query in PASSAGES.items()
    }
    assert sum(text in hits[:3] for text, hits in found.items()) >= 8
    assert all(sorted(hits) == sorted(PASSAGES) for hits in found.values())  # over four pages
    stranger = Client(url, service.new_key(f"owner-{uuid.uuid4()}")[0])
    with pytest.warns(UserWarning, match="No job that this search covers"):
        assert list(stranger.search("refund", by="meaning")) == []
    client.delete(jobs[0].id)
    assert len(stored_vectors(service, jobs[0], TEXT)) == 0


def test_our_vectors_are_those_of_transformers(service, client):
    import torch
    from transformers import AutoModel, AutoProcessor

    said, query = "Der Zug nach Köln fällt heute aus.", "Colourful shapes"
    pictures = [scenery(seed, (320, 180))(0) for seed in (1, 2) for _ in range(10)]
    job = submit(service, client, encoded(pictures, 10, tone(2)), said, embed=True)
    done(client, job)
    keyframes = [Image.open(io.BytesIO(client.keyframe(job.id, index))) for index in (0, 1)]

    def run(name, **inputs):
        folder, _ = fetch_weights(load_catalogue()[name])
        prepared = AutoProcessor.from_pretrained(folder)(**inputs, return_tensors="pt")
        with torch.no_grad():
            return AutoModel.from_pretrained(folder)(**prepared)

    of_text = torch.nn.functional.normalize(run(TEXT, text=[said]).last_hidden_state.mean(1))
    np.testing.assert_allclose(stored_vectors(service, job, TEXT), of_text, atol=1e-3)
    both = run(PICTURES, text=[query], images=keyframes, padding="max_length", max_length=64)
    np.testing.assert_allclose(stored_vectors(service, job, PICTURES), both.image_embeds, atol=2e-3)
    scores = [hit.score for hit in sorted(client.search(query, by="picture"), key=lambda h: h.shot)]
    np.testing.assert_allclose(scores, both.image_embeds @ both.text_embeds[0], atol=1e-3)


def test_a_stored_job_is_embedded_once_however_often_it_is_asked(service, client):
    slides = ["Dental care\nBrush and floss every day", "Tax returns\nFile before the deadline"]
    video = encoded([slide(text, (640, 360)) for text in slides for _ in range(10)], 10, tone(2))
    job = done(client, submit(service, client, video, "Good morning.", screen_text=True))
    for _ in range(2):
        done(client, client.embed(job.id))
    hits = list(client.search("keeping your teeth clean", by="meaning"))
    assert [(hit.job, hit.kind, hit.shot) for hit in hits[:1]] == [(job.id, "screen", 0)]
    assert len(hits) == 3
    assert [hit.kind for hit in client.search("a slide", by="picture")] == ["picture"] * 2


def test_what_is_redacted_is_not_embedded(service, client):
    video = encoded([slide("Card 4111 1111 1111 1111", (640, 360))] * 10, 10, tone(1))
    fields = {"embed": True, "redact": ["number"], "language": "en"}
    job = done(client, submit(service, client, video, "Call 415-555-0182 now.", **fields))
    texts = {hit.text for hit in client.search("a number", by="meaning")}
    assert texts == {"Call [NUMBER] now.", "Card [NUMBER]"}
    assert len(stored_vectors(service, job, PICTURES)) == 0


@needs_recordings
def test_one_command_finds_each_real_video_by_a_description(service, url, tmp_path):
    for name in DESCRIPTIONS:
        shutil.copy(SHARED / "video" / name, tmp_path)
    key = service.new_key(f"owner-{uuid.uuid4()}")[0]
    command = [*OMNISPOOL, "search", "--by", "picture", "--in", tmp_path, "a red flower"]
    environment = os.environ | {"OMNISPOOL_URL": url, "OMNISPOOL_API_KEY": key}
    with service.without(service.main_scheduler), service.running(service.scheduler(models=MODELS)):
        printed = subprocess.run(
            command, env=os.environ | environment, capture_output=True, text=True
        )
    assert "flower.webm" in "".join(printed.stdout.splitlines()[1:2]), printed.stderr
    client = Client(url, key)
    first = {name: next(client.search(q, by="picture")).label for name, q in DESCRIPTIONS.items()}
    assert sum(name == label for name, label in first.items()) >= 6, first
