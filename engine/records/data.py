"""What a run stores about its data."""

from engine.records.base import Record, Scores


class Guess(Record):
    """What always answering the commonest class of the training data would score."""

    label: int
    test: Scores


class DataInfo(Record):
    video: bool
    synthetic: bool = False
    classes: list[str]
    shape: list[int]
    """The shape of one input: (C, H, W), or (C, T, H, W) for a clip. C is 3, for RGB.

    For given features it is their number, [D].
    """
    feature_axis: int | None = None
    """The axis of the features in the given files: 0 for (D, T), and 1 for (T, D)."""
    rate_is_known: bool = True
    """It is false if frames or features came with no rate, so that `phases.fps` is only assumed."""
    preparation: str = ""
    """One sentence on what is done to an image or a frame. Earlier runs have none."""
    is_grey: bool = False
    """Whether a sample of the pictures showed no colour."""
    counts: dict[str, int]
    """Images, or labelled frames, in `train`, `val` and `test`.

    With folds, `test` counts those of all folds, and the others those of the first.
    """
    class_counts: dict[str, list[int]] = {}
    """The same for each class. Format 1 has none."""
    folds: int = 1
    fullest_folds: list[int] = [0]
    """The folds, from 0, that train on the most classes, and of those validate on the most."""
    groups: dict[str, int] = {}
    """The number of groups, counted like `counts`, if the data has groups."""
    partition: str = ""
    """A digest of the groups and the folds, if there are any."""
    guess: Guess | None = None
    mean: list[float]
    std: list[float]
    """Each channel's statistics, of pixels in [0, 1]. Networks see (pixel - mean) / std."""
    fingerprint: str
    """A digest of all the decoded data, which ignores its place and dates."""
    test_fingerprint: str = ""
    """A digest of the test examples at their own size, with labels. Format 1 has none."""
    pixel_range: tuple[float, float] | None = None
    """The values that became black and white, if the pixels were not 8-bit."""
    notes: list[str] = []
    """Whole sentences on how the data was read and on what was left out."""
    notes_on_files: list[str] = []
    """Those among `notes` that may name a file or a group, and so stay out of reports."""

    @property
    def is_format_1(self) -> bool:
        """Whether the run began in format 1, so that its new trials must match its first ones."""
        return not self.test_fingerprint
