"""What all records share."""

import math
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict

FORMAT = 2
"""The version of `db.json` that this release writes, and the newest that it reads."""


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)


def _none_unless_finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _finite_only(scores: Any) -> Any:
    return {k: x for k, x in scores.items() if _none_unless_finite(x) is not None}


Scores = Annotated[dict[str, int | float], BeforeValidator(_finite_only)]
"""Values by the names of their metrics. One that was not measured is absent."""

Finite = Annotated[float | None, AfterValidator(_none_unless_finite)]
"""Strict JSON has no NaN or infinity, so both are stored as null."""
