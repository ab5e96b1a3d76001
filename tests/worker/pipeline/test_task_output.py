from omnispool.schemas.results import InputSummary, Notice
from omnispool_worker.media.container import MediaName
from omnispool_worker.pipeline.attempt import WindowOutcome
from omnispool_worker.pipeline.task_output import TaskOutput, join_outputs

OTHER_TRACKS = Notice(code="other_tracks", message="It has two tracks.")
DAMAGE = Notice(code="damaged_media", message="It has a damaged packet.")


def output(start, *notices):
    summary = InputSummary(kind="audio", start=start or None, duration=100)
    return TaskOutput[WindowOutcome](
        windows=[], segments=[], inputs=[summary], notices=list(notices), skipped_seconds=4
    )


def test_stretches_warn_once_of_the_file_and_with_their_times_of_their_own_faults():
    outputs = [
        output(0, OTHER_TRACKS),
        output(100, OTHER_TRACKS, DAMAGE),
        output(200, OTHER_TRACKS),
    ]
    whole = join_outputs(outputs, MediaName("It"))
    assert whole.inputs == [InputSummary(kind="audio", duration=300)]
    assert [(notice.code, notice.start, notice.end) for notice in whole.notices] == [
        ("other_tracks", None, None),
        ("damaged_media", 100, 200),
        ("sound_skipped", None, None),
    ]
    assert "has 12 s of sound" in whole.notices[-1].message
