"""The `[data]` section."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator

from engine.base import limits
from engine.spec import names
from engine.spec.base import Section, setting
from engine.spec.sizes import Fit, Size, check_size


def _check_folds(folds: Any) -> Any:
    if isinstance(folds, str):
        folds = int(folds) if folds.isdecimal() else folds.lower()
    if folds not in (None, "groups") and not (type(folds) is int and 2 <= folds <= limits.FOLDS):
        raise ValueError(f'should be a number from 2 to {limits.FOLDS}, or "groups"')
    return folds


class Data(Section):
    """What to learn from."""

    source: Annotated[str, AfterValidator(names.check_source)] = setting(
        "digits",
        "A built-in set, a folder of images, videos or features, or a CSV table of images.",
        choices=names.SOURCES,
        path=True,
        basic=True,
    )
    size: Annotated[Size | None, BeforeValidator(check_size)] = setting(
        None,
        "The input's [height, width] in pixels; one number is a square. Auto: the data's usual "
        "shape and size, up to the area of 224 × 224.",
    )
    fit: Fit = setting(
        "stretch",
        "What is done to a picture of another shape than the input: stretch it whole, pad it "
        "with black, or crop it to the centre.",
    )
    val_share: float = setting(
        0.1, "Share of the training set held out for validation, if none is given.", gt=0, le=0.5
    )
    test_share: float = setting(
        0.2, "Share of the training set held out for testing, if none is given.", gt=0, le=0.5
    )
    subset: int | None = setting(
        None, "Train on only this many images, evenly from all classes. Auto: all.", ge=2
    )
    groups: Annotated[str, AfterValidator(names.check_groups)] | None = setting(
        None,
        "A table of names and their groups, such as patients; no group is split. Auto: the "
        "source table's group column. none ignores it.",
        choices=("none",),
        path=True,
        basic=True,
    )
    folds: Annotated[int | Literal["groups"] | None, BeforeValidator(_check_folds)] = setting(
        None,
        "Cross-validate over this many folds, or leave one group out (groups). Auto: the folds "
        "in splits/, or one split.",
        choices=("groups",),
        basic=True,
    )
