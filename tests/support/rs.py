"""Miniatures of the five remote-sensing sets, in their publishers' layouts and with their traps.

Every wanted file has the colour of its set, and every trap is magenta.
"""

import shutil

import numpy as np
import openpyxl
import tifffile
from PIL import Image

COLOURS = {"us3d": (10, 20, 30), "uavid": (40, 50, 60), "potsdam": (70, 80, 90), "treesatai": (76, 86, 82)}
TRAP = (255, 0, 255)
HEADER = ["IMAGE\\LABEL", "bare-soil", "water", "ship"]


def image(path, width, height, colour):
    path.parent.mkdir(parents=True, exist_ok=True)
    pixels = np.full((height, width, len(colour)), colour, np.uint8)
    if path.suffix == ".png":
        Image.fromarray(pixels).save(path)
    else:
        extra = {"extrasamples": ["unassalpha"]} if len(colour) == 4 else {}
        tifffile.imwrite(path, pixels, photometric="rgb", compression="zlib", **extra)


def us3d(root, extended=True):
    for tile in range(1, 5):
        for view in (1, 2):
            folder = root / ("JAX_VAL" if tile == 2 else "JAX") if extended else root / "Track1-RGB"
            name = f"JAX_Tile_{tile}_{{}}_{view:03}.tif" if extended else f"JAX_{tile:03}_{view:03}_{{}}.tif"
            image(folder / name.format("RGB"), 512, 256, COLOURS["us3d"])
            for trap in (*map(name.format, ("AGL", "CLS", "MSI")), name.format("RGB").replace("JAX", "OMA")):
                image(folder / trap, 256, 256, TRAP)


def uavid(root, splits=("uavid_train", "uavid_val")):
    for split, sequence in ((splits[0], "seq1"), (splits[0], "seq2"), (splits[1], "seq16")):
        image(root / split / sequence / "Images" / "000000.png", 600, 300, COLOURS["uavid"])
        image(root / split / sequence / "Labels" / "000000.png", 600, 300, TRAP)
    image(root / "uavid_test" / "seq21" / "Images" / "000000.png", 600, 300, TRAP)


def potsdam(root, infrared=False):
    folder, kind, extra = ("4_Ortho_RGBIR", "RGBIR", (3,)) if infrared else ("2_Ortho_RGB", "RGB", ())
    for column in (10, 11, 12):
        image(root / folder / f"top_potsdam_2_{column}_{kind}.tif", 520, 520, COLOURS["potsdam"] + extra)
        image(root / "3_Ortho_IRRG" / f"top_potsdam_2_{column}_IRRG.tif", 520, 520, TRAP)
        image(root / "5_Labels_all" / f"top_potsdam_2_{column}_label.tif", 520, 520, TRAP)


def treesatai(root):
    red, green, blue = COLOURS["treesatai"]
    for name in ("Abies_alba_1_1005_WEFL_NLF", "Alnus_spec._5_13114_WEFL_NLF", "Cleared_0_77_BI_NLF"):
        image(root / "unzipped" / f"{name}.tif", 304, 304, (137, green, blue, red))
        for sensor in ("s1/60m", "s2/200m"):
            image(root / sensor / f"{name}.tif", 6, 6, TRAP)


def ucmerced(root):
    rows = [HEADER]
    for i in range(42):
        kind, side = ("beach", "harbor")[i % 2], (256, 242, 257)[i % 3]
        image(
            root / "UCMerced_LandUse" / "Images" / kind / f"{kind}{i:02}.tif",
            side,
            256,
            (200 * (i % 2), i, 9),
        )
        rows.append([f"{kind}{i:02}", 1 - i % 2, 1, i % 2])
    (root / "LandUse_Multilabeled.txt").write_bytes(
        "".join("\t".join(map(str, r)) + "\r\n" for r in rows).encode()
    )
    return rows


def workbook(root, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(root / "LandUse_Multilabeled.xlsx")
    (root / "LandUse_Multilabeled.txt").unlink()


def pack(folder, name=None, flat=False):
    """Replaces a folder by a zip archive."""
    base = folder.with_name(name or folder.name)
    shutil.make_archive(base, "zip", *((folder,) if flat else (folder.parent, folder.name)))
    shutil.rmtree(folder)
    return base.with_name(f"{base.name}.zip")


def write_all(root):
    us3d(root / "US3D")
    uavid(root / "uavid_v1.5" / "uavid_v1.5")
    potsdam(root / "Potsdam")
    treesatai(root / "TreeSatAI")
    return ucmerced(root)
