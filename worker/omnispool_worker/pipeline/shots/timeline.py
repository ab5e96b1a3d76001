"""The shots that each stretch of a video has found, and how they make one timeline."""

from bisect import bisect_right

from pydantic import BaseModel

from omnispool.schemas.results import Frame, Shot

# Adjacent stretches of a split video may both report one shot. Start times this close count as the
# same shot's.
_SAME_SECONDS = 0.3


class ShotPiece(BaseModel):
    """As much of a shot as lies in one stretch."""

    start: float
    keyframe: Frame
    merit: float
    began_earlier: bool
    text: str | None = None


class ShotsOfARange(BaseModel):
    pieces: list[ShotPiece] = []
    stills: list[Frame] = []
    end: float = 0

    def __add__(self, later: "ShotsOfARange") -> "ShotsOfARange":
        return ShotsOfARange(
            pieces=self.pieces + later.pieces,
            stills=self.stills + later.stills,
            end=max(self.end, later.end if later.pieces else 0),
        )

    def shots(self) -> list[Shot]:
        """Joins the pieces. A shot that spans stretches keeps the best of its keyframes."""
        best: list[ShotPiece] = []
        for piece in self.pieces:
            if not (best and piece.began_earlier and piece.start < best[-1].start + _SAME_SECONDS):
                best.append(piece)
            elif piece.merit >= 0.99 * best[-1].merit:
                best[-1] = piece.model_copy(update={"start": best[-1].start})
        starts = [piece.start for piece in best]
        shots = [
            Shot(
                start=piece.start,
                end=end,
                keyframe=piece.keyframe.uri,
                keyframe_time=piece.keyframe.time,
                text=piece.text,
            )
            for piece, end in zip(best, [*starts[1:], self.end], strict=False)
        ]
        for still in sorted(self.stills, key=lambda each: each.time) if shots else ():
            shot = shots[max(0, bisect_right(starts, still.time) - 1)]
            shot.stills = [*(shot.stills or []), still]
        return shots
