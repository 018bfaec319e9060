"""What the labelled and the unlabelled scenario files share."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, NonNegativeInt, PositiveFloat

from clbench import Colours, ScenarioConfig, some

Bands = tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt]
Side = Annotated[int, Field(ge=1, le=1024)]


class FileConfig(ScenarioConfig):
    # The first three are no part of the scenario's identity: the fingerprint covers the data wherever it
    # lies, and the backbone ends up in the strategy's config.
    data: str = Field(exclude=True)
    """A Parquet or CSV file, or a folder of images, relative to the scenario file."""
    backbone: str | None = Field(None, exclude=True)
    """The default backbone for strategies."""
    notes: tuple[str, ...] = Field((), exclude=True)
    """What readers of the scores should know, such as the data's source. Boards show it."""
    size: Side | None = None
    """Side of the square that images are scaled and cropped to. Unset, it follows the images, up to 256."""
    bands: Bands | None = None
    """The red, green and blue band of multi-band images, from 0."""
    white: PositiveFloat | None = None
    """The pixel value that is white, for images of more than 8 bits."""

    @property
    def colours(self) -> Colours:
        return Colours(self.bands, self.white)

    @property
    def strategy_defaults(self) -> dict[str, str]:
        return {"backbone": self.backbone} if self.backbone else {}


def locate(folder: Path | None, path: str) -> Path:
    return (folder or Path()) / Path(path.replace("\\", "/")).expanduser()


def without_leaks(
    identities: Sequence[Hashable], ids: Sequence[str], learnt: Sequence[bool]
) -> tuple[list[int], list[str]]:
    """The rows to keep, and a note on the held-out samples that are copies of `learnt` ones."""
    known = {identity for identity, used in zip(identities, learnt, strict=True) if used}
    kept = [row for row, identity in enumerate(identities) if learnt[row] or identity not in known]
    leaked = [ids[row] for row in sorted(set(range(len(ids))) - set(kept))]
    message = f"Not scored, because the same sample is in the training split: {some(leaked, 3)}."
    return kept, [message] if leaked else []
