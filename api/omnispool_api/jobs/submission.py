"""Turning a request into a job that is committed and queued."""

import json
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import structlog
from fastapi import Request

from omnispool.errors import Code, Outage, Refusal
from omnispool.ids import new_id
from omnispool.jobs.admission import check_source
from omnispool.jobs.validation import fields_from_text, parse_model, unknown_field
from omnispool.schemas.jobs import JobSummary
from omnispool.schemas.requests import JobOptions, JobRequest, JobSpec, StoredInput
from omnispool.storage.uris import S3Uri, upload_key
from omnispool.store.direct_uploads import is_made_by
from omnispool.store.jobs.submissions import Idempotency, create_job
from omnispool.store.keys import ApiKey, digest
from omnispool_api.auth import out_of_scope
from omnispool_api.http.bodies import media_type, read_json
from omnispool_api.http.forms import UploadForm
from omnispool_api.http.threads import from_database, within
from omnispool_api.services import Services

log = structlog.get_logger()

_REDIS_SECONDS = 3


def request_digest(*parts: Any) -> str:
    """Returns the hash that tells whether an idempotency key came with the same request."""
    return digest(json.dumps(parts, sort_keys=True))


async def submit(
    services: Services,
    key: ApiKey,
    request: Request,
    idempotency_key: str | None,
    read_own_form: Callable[[dict[str, str]], dict[str, Any]] | None = None,
) -> JobSummary:
    """Reads a request for a job, validates it and queues the job.

    The dashboard passes `read_own_form` to convert its form's fields to the API's.
    """
    await services.require_storage()
    job_id = new_id("job")
    check_field = (lambda _name: None) if read_own_form else _check_field
    form = UploadForm(services, key.owner, partial(upload_key, job_id), check_field)
    try:
        if media_type(request) == "multipart/form-data":
            await form.read(request)
            fields = (read_own_form or fields_from_text)(_texts(form))
        else:
            fields = await read_json(request, services, key.owner)
        options, inputs = _parse(fields, form, services, key)
        if key.scope and options.webhook_url:
            # Scoped keys are given to browsers, whose users must not be able to get payloads signed
            # with the owner's webhook secret.
            raise out_of_scope("its jobs take no `webhook_url`.")
        if key.scope and options.identify:
            raise out_of_scope("its jobs may not `identify` the owner's known voices.")
        if key.scope and not form.uploads:
            await from_database(_check_are_own_uploads, services, key, inputs)
        spec = await services.admit(options, inputs, key)
    except Exception:
        await form.discard()
        raise
    if spec.task == "ask":
        spec.token_stream = "restartable"
    idempotency = None
    if idempotency_key:
        # Hash what the client sent. The spec includes defaults, which may change before a retry.
        sent = options.model_dump(exclude_defaults=True)
        contents = [upload.digest for upload in form.uploads]
        idempotency = Idempotency(idempotency_key, request_digest("job", sent, contents))
    return await enqueue(services, key, job_id, spec, form.discard, idempotency)


async def enqueue(
    services: Services,
    key: ApiKey,
    job_id: str,
    spec: JobSpec,
    discard_uploads: Callable[[], Awaitable[None]],
    idempotency: Idempotency | None,
    *,
    is_ephemeral: bool = False,
) -> JobSummary:
    """Commits the job and then wakes a worker. A repeated request gets the earlier job."""
    try:
        job = await from_database(
            create_job,
            services.database,
            job_id,
            spec,
            key,
            idempotency=idempotency,
            max_backlog=key.backlog_limit(services.settings),
            is_ephemeral=is_ephemeral,
        )
    except Refusal:
        # Only a refusal discards the uploads. After an outage the commit may have succeeded, and
        # the job would need them.
        await discard_uploads()
        raise
    if job.id == job_id:
        log.info("job accepted", job_id=job.id, model=job.model, owner=job.owner)
        await wake_workers(services, job.hosted_model)
    else:
        await discard_uploads()
    return job


async def wake_workers(services: Services, model: str) -> None:
    """Wakes the model's workers. If Redis is down, the scheduler wakes them later."""
    with suppress(Outage):
        await within(_REDIS_SECONDS, "Redis", partial(services.queue.wake, model))


def _check_are_own_uploads(services: Services, key: ApiKey, inputs: list[StoredInput]) -> None:
    for item in inputs:
        bucket, object_key = S3Uri.parse(item.uri)
        is_ours = item.uri.startswith("s3://") and bucket == services.objects.bucket
        if not (is_ours and is_made_by(services.database, key, object_key)):
            raise out_of_scope("a job's input must be a file that this key has uploaded.")


def _check_field(name: str) -> None:
    if name not in JobRequest.model_fields:
        raise unknown_field(name, [*JobRequest.model_fields, "file"])


def _texts(form: UploadForm) -> dict[str, str]:
    for name, values in form.fields.items():
        if len(values) > 1:
            raise Refusal(Code.INVALID_REQUEST, f"`{name}` was sent more than once.", param=name)
    return {name: values[0] for name, values in form.fields.items()}


def _parse(
    fields: Any, form: UploadForm, services: Services, key: ApiKey
) -> tuple[JobOptions, list[StoredInput]]:
    if form.uploads:
        if "inputs" in fields:
            message = "Send either `file` parts or `inputs`, not both."
            raise Refusal(Code.INVALID_REQUEST, message, param="inputs")
        return parse_model(JobOptions, fields), [upload.input for upload in form.uploads]
    request = parse_model(JobRequest, fields)
    for index, item in enumerate(request.inputs):
        check_source(item.uri, services.settings, f"inputs.{index}.uri", key.owner, key.rights)
    return request, [StoredInput(uri=item.uri) for item in request.inputs]
