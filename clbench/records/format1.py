"""What is needed to read the identities in records of format 1.

That format put a hash of the code into the version of a built-in strategy too. The hashes below are those of
the released code, which is version 1 of each strategy. Any other hash comes from an edited copy of clbench,
whose runs must keep a row of their own. This table is part of the format, and never changes.
"""

RELEASED_VERSIONS = {
    "acil": "1+0d9634e2e5",
    "aef-ocl": "1+e068ad237c",
    "agem": "1+c840995efb",
    "air": "1+66a718130a",
    "color-histogram": "1+a88ef26ba3",
    "cosmae": "1+00d221cc8c",
    "ds-al": "1+0b2ec32ae7",
    "er": "1+ae2fbe807f",
    "er-ace": "1+ae2fbe807f",
    "ewc": "1+c840995efb",
    "frozen": "1+e14380d9f6",
    "gdumb": "1+c840995efb",
    "gem": "1+c840995efb",
    "gkeal": "1+733ac34b2d",
    "joint": "1+823546c4fb",
    "label-prior": "1+a88ef26ba3",
    "lump": "1+010b5fd325",
    "lwf": "1+c840995efb",
    "mae": "1+f494320770",
    "mae-der": "1+534e7708ad",
    "mae-er": "1+c0727d4b99",
    "mae-ewc": "1+a2accf79b4",
    "mas": "1+c840995efb",
    "moment-ridge": "1+54820a2c73",
    "naive": "1+d0478dc0f3",
    "pfr": "1+cdfc13fda6",
    "si": "1+c840995efb",
    "slda": "1+c59e9b69bf",
}

RELEASED_IMPORTS = {
    "clbench_plugins.avalanche.adapter": [
        ("adapter.py", "4f82ee79a4ef133bb1859fd6dbf93da7cd89f7acd2f075f59637383eaaf4152b"),
        ("base.py", "7998fbcd7036f1c5193530b6a0b82541332dab005d67315b162a12317a6320e9"),
        ("presets.py", "323df51f807f456dedd337ee44dff0cf94d186926474a917eeb8e8e8640b0685"),
        ("state.py", "7bb82a9df22727b3c8edaf7394e5ba59dba6d134b290d81756f910436304d3e3"),
    ]
}
"""The files and hashes that this import, the only documented one, added to the hash of a user's strategy.
They stay in that hash as constants, so that its rows go on whatever becomes of those files."""
