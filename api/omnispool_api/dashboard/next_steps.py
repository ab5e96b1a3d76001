"""Advice for the user about a file that cannot be transcribed."""

from omnispool.errors import Code
from omnispool.jobs.model_advice import advice_on_models
from omnispool.models.catalogue import ModelEntry
from omnispool.schemas.jobs import JobSummary
from omnispool.store.jobs.diagnosis import would_fail_again
from omnispool_api.services import Services


async def model_that_sees(services: Services) -> ModelEntry | None:
    deployed = filter(None, map(services.catalogue.get, await services.deployed_models()))
    return next((entry for entry in deployed if entry.sees), None)


async def advice_without_sound(services: Services) -> str:
    if await model_that_sees(services):
        return "Type a `prompt` about its pictures, or tick `screen_text`."
    able = [entry for entry in services.catalogue.values() if entry.sees]
    what_to_deploy = advice_on_models(
        able, await services.deployed_models(), "answer a question about a picture"
    )
    return f"Tick `screen_text` to get the text in it. {what_to_deploy}"


async def next_step(services: Services, job: JobSummary) -> str | None:
    """Returns advice for a job that a retry cannot help."""
    if not (job.error and would_fail_again(job)):
        return None
    if job.error.code == Code.NO_AUDIO:
        return await advice_without_sound(services)
    if job.error.code in (Code.NOT_MEDIA, Code.UNREADABLE_MEDIA):
        return (
            "Check that the file plays on your computer. Then save it again, such as in MP3, WAV "
            "or MP4, and upload that."
        )
    return "A retry would fail in the same way. Upload it again, mended or with other options."
