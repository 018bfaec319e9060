"""A miniature in SODA10M's layout."""

import json
import tarfile
import zipfile

from PIL import Image

from clbench_scenarios.clad.protocol import TASKS

STAMP_FIELDS = ("date", "time", "file_name_old")


def write_soda(root):
    """A frame for each task, and one for validation in each part, with two objects on every frame."""
    labeled = root / "SSLAD-2D" / "labeled"
    (labeled / "annotations").mkdir(parents=True)
    for part, tasks in (("val", [*TASKS, "20191121 Daytime"]), ("train", ["20181015 Daytime"])):
        (labeled / part).mkdir()
        coco = {"images": [], "annotations": []}
        for number, task in enumerate(tasks, 1):
            name, (date, period) = f"{part}{number}.jpg", task.split()
            Image.new("RGB", (1920, 1080), (30 * number, 90, len(part))).save(labeled / part / name)
            coco["images"].append(
                {"id": number, "file_name": name, "width": 1920, "height": 1080, "period": period}
                | {"date": date, "time": "120000", "file_name_old": f"drive/video1_{number}.jpg"}
            )
            for category in (3, 6):
                coco["annotations"].append(
                    {"id": len(coco["annotations"]) + 1, "image_id": number, "category_id": category}
                    | {"bbox": [100 * category, 500, 60, 40], "area": 2400, "occluded": 1}
                )
        (labeled / "annotations" / f"instance_{part}.json").write_text(json.dumps(coco))
    return labeled


def edit(labeled, part, change):
    file = labeled / "annotations" / f"instance_{part}.json"
    coco = json.loads(file.read_text())
    change(coco)
    file.write_text(json.dumps(coco))


def move_stamps(labeled, archive):
    """Leaves the annotations as SODA10M ships them, and puts the stamped ones into a zip archive."""
    with zipfile.ZipFile(archive, "w") as stamped:
        for part in ("train", "val"):
            name = f"instance_{part}.json"
            stamped.writestr(f"__MACOSX/annotations/._{name}", b"\0\5")
            stamped.write(labeled / "annotations" / name, f"annotations/{name}")
            edit(labeled, part, lambda coco: [i.pop(f) for i in coco["images"] for f in STAMP_FIELDS])


def pack(root, archive):
    archive.parent.mkdir(exist_ok=True)
    with tarfile.open(archive, "w") as tar:
        tar.add(root / "SSLAD-2D", "SSLAD-2D")
