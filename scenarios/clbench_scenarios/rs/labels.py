"""The multi-label table of UC Merced (Chaudhuri et al., 2018), in either published form."""

import csv
import io

from clbench import Blob, UserError


def read_labels(blob: Blob, workbook: bool) -> dict[str, tuple[str, ...]]:
    """The class names of each image."""
    content = blob.read()
    try:
        rows = [
            [str(cell).strip() for cell in row if cell not in (None, "")] for row in _cells(content, workbook)
        ]
        (_, *classes), *images = filter(any, rows)
        labels = {}
        for image, *marks in images:
            if len(marks) != len(classes) or not classes or not set(marks) <= {"0", "1"}:
                raise ValueError(
                    f"the row of {image[:40]} is not one 0 or 1 for each class, separated by tabs"
                )
            labels[image] = tuple(name for name, mark in zip(classes, marks, strict=True) if mark == "1")
    except Exception as error:  # a workbook can fail in many ways
        raise UserError(f"Cannot read {blob.name}: {error}. Replace it with the published file.") from error
    return labels


def _cells(content: bytes, workbook: bool) -> list[list[object]]:
    if workbook:
        import openpyxl

        sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets[0]
        return [list(row) for row in sheet.values]
    return [list(row) for row in csv.reader(content.decode("utf-8-sig").splitlines(), delimiter="\t")]
