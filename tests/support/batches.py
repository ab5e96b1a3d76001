"""Running a batch through the `openai` package."""

import base64
import json

from tests.support.cluster import eventually

CHATS, TRANSCRIPTIONS = "/v1/chat/completions", "/v1/audio/transcriptions"


def data_url(content, kind="audio/wav"):
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def line(custom_id, endpoint, **body):
    return json.dumps({"custom_id": custom_id, "method": "POST", "url": endpoint, "body": body})


def transcription(custom_id, url, **body):
    body = {"model": "gpt-4o-transcribe", "voice_detection": False, "file_url": url} | body
    return line(custom_id, TRANSCRIPTIONS, **body)


def start_batch(client, endpoint, lines, **options):
    file = client.files.create(file=("in.jsonl", "\n".join(lines).encode()), purpose="batch")
    return client.batches.create(
        input_file_id=file.id, endpoint=endpoint, completion_window="24h", **options
    )


def ended(client, batch, seconds=120):
    def if_ended():
        latest = client.batches.retrieve(batch.id)
        return latest.status in ("completed", "failed", "expired", "cancelled") and latest

    return eventually(if_ended, seconds)


def lines_of(client, file_id):
    return [json.loads(text) for text in client.files.content(file_id).text.splitlines()]


def bodies_of(client, batch):
    output = lines_of(client, batch.output_file_id)
    return {each["custom_id"]: each["response"]["body"] for each in output}
