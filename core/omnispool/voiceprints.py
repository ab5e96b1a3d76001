"""A person's voice as two speaker embeddings, from which no sound can be played."""

import math

from pydantic import BaseModel


class Voiceprint(BaseModel):
    model: str  # the helper model that made the vectors; those of two models cannot be compared
    seconds: float
    # Each vector is a sum of clips' embeddings weighted by duration, so voiceprints can be added.
    wideband: list[float]
    # The vector of the same speech as it would sound by telephone.
    narrowband: list[float]
    narrowband_seconds: float  # how much of the speech was really recorded by telephone

    def __add__(self, other: "Voiceprint") -> "Voiceprint":
        return Voiceprint(
            model=self.model,
            seconds=self.seconds + other.seconds,
            wideband=list(map(sum, zip(self.wideband, other.wideband, strict=True))),
            narrowband=list(map(sum, zip(self.narrowband, other.narrowband, strict=True))),
            narrowband_seconds=self.narrowband_seconds + other.narrowband_seconds,
        )

    @property
    def is_narrowband(self) -> bool:
        return self.narrowband_seconds > self.seconds / 4

    def likeness_to(self, other: "Voiceprint") -> float:
        """Returns the cosine similarity. If either voice is narrowband, that band is compared."""
        by_telephone = self.is_narrowband or other.is_narrowband
        one, two = (each.narrowband if by_telephone else each.wideband for each in (self, other))
        product = sum(a * b for a, b in zip(one, two, strict=True))
        return product / (math.hypot(*one) * math.hypot(*two) or 1)
