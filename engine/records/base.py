"""What all records share."""

import math
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

FORMAT = 2
"""The version of `db.json` that this release writes, and the newest that it reads."""


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


def _none_unless_finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


Finite = Annotated[float | None, AfterValidator(_none_unless_finite)]
"""Strict JSON has no NaN or infinity, so both are stored as null."""
