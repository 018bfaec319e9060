"""CLAD-C's rules: which of SODA10M's objects are used, in what order, and how they are cut out."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

CLASSES = ("Pedestrian", "Cyclist", "Car", "Truck", "Tram", "Tricycle")
# Each task's date and period, with its objects per class as a report on the 2021 challenge counts them.
TASKS = {
    "20191111 Daytime": (300, 821, 2498, 1324, 157, 57),
    "20191111 Night": (0, 0, 721, 400, 33, 0),
    "20191117 Daytime": (972, 442, 3066, 2051, 190, 21),
    "20191117 Night": (0, 0, 1722, 744, 94, 0),
    "20191120 Daytime": (259, 55, 2939, 895, 367, 2),
    "20191121 Night": (303, 397, 1235, 77, 106, 1),
}
DATE_REPAIRS = {"201810152": "20181015", "50181015": "20181015"}
TIME_REPAIRS = {
    "145960": "150000",
    "102360": "102400",
    "1221831": "122131",
    "1420214": "142021",
    "1111523": "111152",
    "10:00": "100000",
    "12:00": "120000",
    "13:00": "130000",
}


class Object(NamedTuple):
    part: str
    """SODA10M's own split, which is not CLAD's: the training stream comes from `val`."""
    id: int
    label: str
    box: tuple[float, float, float, float]
    date: str
    time: str
    task: str
    image: Mapping[str, Any]


def objects(part: str, coco: Mapping[str, Any]) -> list[Object]:
    images = {image["id"]: image for image in coco["images"]}
    labels = dict(enumerate(CLASSES, 1))
    found = []
    for entry in coco["annotations"]:
        if entry["area"] < 1024 or entry["occluded"] == 0:  # it looks inverted, but it is CLAD's rule
            continue
        image = images[entry["image_id"]]
        date, time = str(image["date"]).strip(), str(image["time"]).strip()
        date, time = DATE_REPAIRS.get(date, date), TIME_REPAIRS.get(time, time)
        label, box = labels[entry["category_id"]], crop_box(*entry["bbox"])
        found.append(Object(part, entry["id"], label, box, date, time, f"{date} {image['period']}", image))
    return found


def crop_box(x: float, y: float, width: float, height: float) -> tuple[float, float, float, float]:
    """A padded square around the object, pushed back inside the 1920x1080 frame."""
    side = 2 * min(max(width, height) // 2 + 5, 539)
    left = min(max(x + width // 2 - side / 2, 0), 1919 - side)
    top = min(max(y + height // 2 - side / 2, 0), 1079 - side)
    return float(left), float(top), float(left + side), float(top + side)


def training(val: Iterable[Object]) -> list[Object]:
    tasks = list(TASKS)
    return sorted((o for o in val if o.task in TASKS), key=lambda o: (tasks.index(o.task), *_moment(o)))


def _moment(o: Object) -> tuple[datetime, list[str]]:
    """Video and frame numbers compare as text, as in CLAD's loader: 10 comes before 9."""
    numbers = re.findall(r"\d+", o.image["file_name_old"].rpartition("/")[2])
    try:
        return datetime.strptime(o.date + o.time, "%Y%m%d%H%M%S"), numbers
    except ValueError:
        raise ValueError(f"{o.image['file_name']} has the time {o.time!r}, which is not HHMMSS") from None


def in_validation(o: Object, all_train: bool) -> bool:
    if o.part == "val":
        return o.date not in ("20191111", "20191117", "20191120") and o.task != "20191121 Night"
    cyclists = o.label == "Cyclist" and o.date == "20181015" and o.time in ("152030", "160000")
    return all_train or cyclists or o.label == "Tricycle"
