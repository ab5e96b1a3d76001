"""The client's calls about known voices."""

from omnispool.client.calls import Calls, path_of
from omnispool.client.sources import Source, opened
from omnispool.schemas.voices import Voice, VoiceList


class VoiceCalls(Calls):
    def enrol(self, name: str, source: Source) -> Voice:
        """Creates or adds to the known voice `name`, from a file of one person's speech."""
        with opened(source) as file:
            form = {"data": {"name": name}, "files": [("file", file)]}
            return self._call(Voice, "POST", "/v1/voices", repeatable=False, **form)

    def enrol_speaker(self, name: str, job_id: str, speaker: str) -> Voice:
        """Creates or adds to the known voice `name`, from one speaker of a finished job."""
        body = {"name": name, "job": job_id, "speaker": speaker}
        return self._call(Voice, "POST", "/v1/voices", json=body, repeatable=False)

    def voices(self) -> list[Voice]:
        """Returns the owner's known voices, by name."""
        return self._call(VoiceList, "GET", "/v1/voices").data

    def delete_voice(self, voice_id: str) -> None:
        """Erases a known voice."""
        self._http.request("DELETE", path_of("voices", voice_id))
