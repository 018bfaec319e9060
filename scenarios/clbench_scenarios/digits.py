"""scikit-learn's 8x8 handwritten digits (Alpaydin and Kaynak, 1998) as an imbalanced stream."""

import numpy as np
from sklearn.datasets import load_digits

from clbench import Array, Classification, Sample, Stream, UserError, labelled_stream

# Training samples of the digits 0 to 9. Classes recur, come late, leave early and differ twentyfold.
TASKS = {
    "first": (60, 50, 35, 20, 10, 0, 6, 0, 0, 0),
    "second": (30, 30, 25, 25, 0, 15, 10, 6, 4, 0),
    "third": (25, 20, 0, 15, 30, 15, 4, 8, 5, 6),
}
TEST_EVERY = 3


class Digits(Classification):
    backbone = "none"

    def stream(self) -> Stream:
        if self.data:
            raise UserError("digits comes with scikit-learn and reads no files. Leave out --data.")
        digits = load_digits()
        of_class = [np.flatnonzero(digits.target == digit) for digit in range(10)]
        test = np.concatenate([rows[::TEST_EVERY] for rows in of_class])
        unused = [iter(np.setdiff1d(rows, test)) for rows in of_class]

        parts = [
            ("train", task, [next(unused[digit]) for digit, count in enumerate(counts) for _ in range(count)])
            for task, counts in TASKS.items()
        ]
        # A fixed stride, coprime to the 1,797 images, mixes the classes within a task.
        chosen = [
            (row, Sample(str(row), str(digits.target[row]), split, task))
            for split, task, rows in [*parts, ("test", "", list(test))]
            for row in sorted(rows, key=lambda row: row * 1111 % len(digits.target))
        ]
        images = (digits.images[[row for row, _ in chosen], :, :, None] * 255 / 16).round().astype(np.uint8)
        return labelled_stream(Array(images), [sample for _, sample in chosen])
