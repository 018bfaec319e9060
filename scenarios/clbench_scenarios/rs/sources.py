"""The five data sets: how their files are recognised, what the paper takes of each, and where to get them."""

import re
from typing import NamedTuple


class Source(NamedTuple):
    title: str
    pattern: re.Pattern[str]
    """Matches the end of a wanted file's path. The group `key` tells a copy from another file."""
    files: int | None
    """How many the publisher ships, where there is one answer."""
    counts: tuple[int, ...]
    """The paper's patches for training and validation, and for testing in the probe."""
    origin: str


def _ending(pattern: str) -> re.Pattern[str]:
    return re.compile(f"/{pattern}$", re.IGNORECASE)


SOURCES = {
    "us3d": Source(
        "US3D",
        _ending(r"(?P<key>(?P<tile>JAX_(Tile_)?\d+)_(RGB_\d+|\d+_RGB))\.tiff?"),
        None,
        (21_081, 3_072),
        "IEEE DataPort (login): the extended US3D, or Track1-RGB of the 2019 Data Fusion Contest. "
        "Unpack .tar.gz files.",
    ),
    "uavid": Source(
        "UAVid",
        _ending(r"(uavid_)?(?P<split>train|val)(id|idation)?/(?P<key>seq\d+/Images/[^/]+)\.png"),
        270,
        (24_560, 8_640),
        "https://uavid.nl (registration): the semantic labelling release, with uavid_train and uavid_val",
    ),
    "potsdam": Source(
        "Potsdam",
        _ending(r"(?P<key>top_potsdam_\d+_\d+)_RGB(IR)?\.tiff?"),
        38,
        (15_870, 1_058),
        "the ISPRS 2D semantic labelling benchmark (by hand): Potsdam.zip, 2_Ortho_RGB or 4_Ortho_RGBIR",
    ),
    "treesatai": Source(
        "TreeSatAI",
        _ending(r"(?P<key>[a-z]+(_[a-z.]+)?_\d+_\d+_[a-z]+_[a-z]+)\.tiff?"),
        50_381,
        (15_000, 1_000),
        "`clbench data fetch rs`, or the aerial_60m zips of https://zenodo.org/records/6780578",
    ),
    "ucmerced": Source(
        "UC Merced",
        _ending(r"(?P<class>[a-z]+)/(?P<key>(?P=class)\d\d)\.tiff?"),
        2_100,
        (1_000, 300, 800),
        "`clbench data fetch rs`, or UCMerced_LandUse.zip",
    ),
    "labels": Source(
        "UC Merced labels",
        _ending(r"(?P<key>LandUse_Multilabeled)\.(txt|xlsx)"),
        1,
        (),
        "`clbench data fetch rs`, or LandUse_Multilabeled.txt or .xlsx from https://bigearth.eu/datasets.html",
    ),
}

SENTINEL = re.compile(r"/(s[12]|sentinel[^/]*)(\.zip)?/(\d+m/)?[^/]+$", re.IGNORECASE)
"""TreeSatAI's satellite files have the same names as its aerial ones."""
ARCHIVES = re.compile(
    r"(us3d|jax|track1|uavid|potsdam|ortho_rgb|aerial|treesat|ucmerced|multilabel)[^/]*$", re.IGNORECASE
)
"""The archives worth opening. Potsdam's holds zips of labels and heights too, which are left shut."""
LEFT_SHUT = re.compile(r"(truth|msi)[^/]*$", re.IGNORECASE)

UC_MERCED_URL = (
    "https://huggingface.co/datasets/torchgeo/ucmerced/resolve/"
    "7c5ef3454d9b1cccfa7ccde0c01fc8f00a45909a/UCMerced_LandUse.zip"
)
UC_MERCED_MD5 = "5b7ec56793786b6dc8a908e8854ac0e4"
LABELS_URL = "https://bigearth.eu/assets/docs/multilabels.zip"
TREESATAI_URL = "https://zenodo.org/records/6780578/files"
TREESATAI_MD5 = {
    "abies_alba": "4298b1c9fbf6d0d85f7aa208ff5fe0c9",
    "acer_pseudoplatanus": "7c31d7ddea841f6509deece8f984a79e",
    "alnus_spec": "34ea107f43c6172c6d2652dbf26306af",
    "betula_spec": "69de9373739a027692a823846434fa0c",
    "cleared": "8dffbb2f6aad17ef83721cffa5b52d96",
    "fagus_sylvatica": "77b277e69e90bfbd3c5fd15a73d228fe",
    "fraxinus_excelsior": "9a88a8e6821f8a54ded950de9238831f",
    "larix_decidua": "aa0bc5b091b099018a078536ef429031",
    "larix_kaempferi": "429df073f69f8bbf60aef765e1c925ba",
    "picea_abies": "edb9b1bc9a5a7b405f4cbb0d71cedf54",
    "pinus_nigra": "96bf1798ef82f712ea46c2963ddb7083",
    "pinus_strobus": "0ff818c6d31f59b8488880e49b300c7a",
    "pinus_sylvestris": "298cbaac4d9f07a204e1e74e8446798d",
    "populus_spec": "46fcff76b119cc24f3caf938a0bb433a",
    "prunus_spec": "fb1c570d3ea925a049630224ccb354bc",
    "pseudotsuga_menziesii": "2d05511ceabf4037b869eca928f3c04e",
    "quercus_petraea": "31f573fb0419b2b453ed7da1c4d2a298",
    "quercus_robur": "bcd90506509de26692c043f4c8d73af0",
    "quercus_rubra": "71d8495725ed1b4f27d9e382409fcc5e",
    "tilia_spec": "f81558c9c7189ac8a257d041ee43c1c9",
}
