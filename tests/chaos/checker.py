"""After the chaos: is every promise kept, for every job that was accepted?"""

import json
from collections import Counter
from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook

ENDINGS = ("succeeded", "failed", "cancelled")
_AMOUNTS = ("jobs", "media_seconds", "prompt_tokens", "completion_tokens")


_LEFT_BEHIND = """
    SELECT job_id, 'a step' FROM steps
    UNION SELECT job_id, 'a transcript' FROM pending_transcripts
    UNION SELECT job_id, 'a checkpoint' FROM job_checkpoints
    UNION SELECT job_id, 'streamed text' FROM job_segments
"""


def check(cluster, expected, webhooks, streamed):
    """`expected` gives each job's right text, or its error code. Returns the problems found."""
    problems = [f"{job_id}: left {what} behind" for job_id, what in cluster.sql(_LEFT_BEHIND)]
    problems += [
        f"{job_id}: its stream gave {text!r} for {expected[job_id]!r}"
        for job_id, text in streamed.items()
        if text != expected[job_id]
    ]
    query = "SELECT id, status, result, error_code FROM jobs"
    jobs = {row.id: row for row in cluster.sql(query)}
    endings = Counter(
        event.job_id
        for event in cluster.sql("SELECT job_id, type FROM job_events")
        if event.type in ENDINGS
    )
    verifier = Webhook(cluster.folder.load().webhook_secret)
    told = {}
    for request in webhooks:
        # Checked by signing again: the library's own check would call early ones too old.
        sent_at = datetime.fromtimestamp(int(request.headers["webhook-timestamp"]), UTC)
        signature = verifier.sign(request.headers["webhook-id"], sent_at, request.body.decode())
        # A scheduler that is killed while sending leaves a request whose body is cut off.
        if signature == request.headers["webhook-signature"]:
            body = json.loads(request.body)
            told.setdefault(body["data"]["id"], set()).add(
                (request.headers["webhook-id"], body["type"])
            )

    problems += [
        f"{job_id}: made though never accepted" for job_id in jobs.keys() - expected.keys()
    ]
    problems += _problems_of_usage(cluster, [job.result for job in jobs.values() if job.result])
    for job_id, right in expected.items():
        if (job := jobs.get(job_id)) is None:
            problems.append(f"{job_id}: lost")
        elif endings[job_id] != 1:
            problems.append(f"{job_id}: ended {endings[job_id]} times, and is {job.status}")
        elif (outcome := job.result["text"] if job.result else job.error_code) != right:
            problems.append(f"{job_id}: gave {outcome!r} for {right!r}")
        elif job.result and not _objects_agree(cluster, job.result):
            problems.append(f"{job_id}: its objects differ from its row")
        elif job.result and "answers" in job.result and not _video_is_whole(cluster, job):
            problems.append(f"{job_id}: lacks an answer, a keyframe or its vector")
        elif [kind for _, kind in told.get(job_id, ())] != [f"job.{job.status}"]:
            problems.append(f"{job_id}: its webhooks were {told.get(job_id)}")
    return problems


def _problems_of_usage(cluster, results):
    rows = cluster.client.usage()
    billed = {name: round(sum(getattr(row, name) for row in rows), 3) for name in _AMOUNTS}
    answers = [answer for result in results for answer in result.get("answers", {}).values()]
    used = [each["usage"] for each in (*results, *answers)]
    done = {
        "jobs": len(results),
        "media_seconds": round(sum(result["duration"] for result in results), 3),
        "prompt_tokens": sum(usage["prompt_tokens"] for usage in used),
        "completion_tokens": sum(usage["completion_tokens"] for usage in used),
    }
    print(f"usage: {billed}")
    return [] if billed == done else [f"usage: {billed}, where the jobs add up to {done}"]


def _video_is_whole(cluster, job):
    told, seen = (job.result["answers"][name] for name in ("told", "seen"))
    vectors = cluster.sql("SELECT FROM vectors WHERE job_id = :id", id=job.id)
    keyframes = [cluster.read(shot["keyframe"]) for shot in job.result["shots"]]
    counts = len(keyframes), len(seen["parts"]), len(vectors)
    return told["text"] == job.result["text"] and counts == (2, 2, 1)


def _objects_agree(cluster, result):
    try:
        stored = {name: cluster.read(uri) for name, uri in result["artifacts"].items()}
    except cluster.s3.exceptions.NoSuchKey:
        return False
    return json.loads(stored["json"]) == result and stored["txt"].decode() == f"{result['text']}\n"
