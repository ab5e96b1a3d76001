"""What is kept of a person's voice: two vectors, from which no sound can be played."""

import math

from pydantic import BaseModel


class Voiceprint(BaseModel):
    model: str  # only this helper model's vectors compare with these
    seconds: float
    # Each is the sum of its clips' vectors times their seconds, so that more can be added.
    wideband: list[float]
    narrowband: list[float]  # of the same speech as it would sound by telephone
    narrowband_seconds: float  # how much of the speech did come by telephone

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
        """Returns the cosine of the two, in the band that both have."""
        by_telephone = self.is_narrowband or other.is_narrowband
        one, two = (each.narrowband if by_telephone else each.wideband for each in (self, other))
        product = sum(a * b for a, b in zip(one, two, strict=True))
        return product / (math.hypot(*one) * math.hypot(*two) or 1)
