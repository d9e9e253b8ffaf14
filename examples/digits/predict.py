"""Read handwritten digits with a model that Paddle trained and saved."""

from pathlib import Path

import numpy as np

import pirlite as pl

HERE = Path(__file__).parent
SHOWN = 4

with np.load(HERE / "held_out.npz") as data:
    images, labels = data["image"], data["label"]

run = pl.compile(pl.load(HERE))
(scores,) = run({"image": images}).values()
guesses = scores.argmax(axis=1)

for row in range(8):
    lines = ("".join(" .:+#"[round(ink * 4)] * 2 for ink in image[0, row]) for image in images)
    print("  ".join(next(lines) for _ in range(SHOWN)))
print("  ".join(f"{guesses[i]} ({scores[i].max():.1%})".center(16) for i in range(SHOWN)))
print(f"\n{(guesses == labels).sum()} of {len(labels)} held-out digits are right.")
print(f"{run.stats.launches} kernel launches; ops on NumPy: {run.stats.fallback_ops or 'none'}")
