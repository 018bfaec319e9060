"""Writes small scenario files."""

import io

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image


def png(seed, size=(8, 8)):
    pixels = np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8)
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "png")
    return content.getvalue()


def scenario_file(folder, data, extra=""):
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "own.toml"
    file.write_text(f'name = "own"\nkind = "classification"\ndata = "{data}"\n{extra}')
    return file


def parquet_scenario(folder, extra="", **columns):
    file = scenario_file(folder, "own.parquet", extra)
    pq.write_table(pa.table(columns), folder / "own.parquet")
    return file


def image_scenario(folder, count=12, extra=""):
    """A CSV file and PNG files: two tasks, two classes, and the last four rows for testing."""
    file = scenario_file(folder, "own.csv", extra)
    lines = ["image,label,task,split"]
    for i in range(count):
        (folder / f"{i}.png").write_bytes(png(i))
        lines.append(f"{i}.png,{'ab'[i % 2]},{'xy'[i >= 4]},{'train' if i < count - 4 else 'test'}")
    (folder / "own.csv").write_text("\n".join(lines) + "\n")
    return file


def gaussian_scenario(folder, counts, scored, features):
    """Overlapping classes of given sizes: `counts` by task and class, `scored` by class."""
    rng = np.random.default_rng(0)
    parts = [rng.permutation(np.repeat(np.arange(len(row)), row)) for row in [*counts, scored]]
    labels = np.concatenate(parts)
    task = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    centres = rng.standard_normal(features) + 2 / features**0.5 * rng.standard_normal((len(scored), features))
    x = centres.astype(np.float32)[labels] + rng.standard_normal((len(labels), features), np.float32)
    return parquet_scenario(
        folder,
        features=pa.FixedSizeListArray.from_arrays(x.ravel(), features),
        label=labels,
        task=task,
        split=np.where(task < len(counts), "train", "val"),
    )
