"""What the built-in data sets share. Each is cut by class, into its customary number of tasks by default."""

from pathlib import Path
from typing import ClassVar

from pydantic import PositiveInt

from clbench import Classification, ClassificationConfig, DataMissing, data_dir


class FiveTasks(ClassificationConfig):
    shuffle: bool = True
    """Reorder each task's samples, anew for each seed and epoch."""
    tasks: PositiveInt = 5
    """The number of tasks into which the classes are cut."""


class TenTasks(FiveTasks):
    tasks: PositiveInt = 10
    """The number of tasks into which the classes are cut."""


class Split(Classification):
    Config: ClassVar[type[FiveTasks]] = FiveTasks
    config: FiveTasks
    name: ClassVar[str]

    @property
    def root(self) -> Path:
        """What torchvision calls the root. Nothing is written there but downloads the user agrees to."""
        return self.data or data_dir() / "torchvision"

    def require_data(self) -> None:
        if missing := self.downloads():
            command = f"clbench data fetch {self.name}" + (f' --data "{self.data}"' if self.data else "")
            steps = [f"  from {download.url}\n  to   {download.path}" for download in missing]
            raise DataMissing(
                "\n".join([f"The data is missing. Run `{command}`, or download by hand:", *steps])
            )
