"""From an image file to a label, through a PaddleOCR or PaddleX classifier's own folder.

    pip install pillow pyyaml
    python examples/classify.py PP-LCNet_x0_25_textline_ori line.png

The folder's inference.yml says how to prepare the image, and what the classes are called.
"""

import sys
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

import pirlite as pl


def resized(image, size=None, resize_short=None):
    """Pillow's resize smooths as it shrinks. These models were trained on one that does not."""
    if resize_short:
        size = [round(n * resize_short / min(image.shape[:2])) for n in image.shape[1::-1]]
    width, height = np.broadcast_to(size, 2).tolist()
    b, options = pl.Builder(), {"align_mode": 0, "data_format": "NHWC"}
    b.fetch(b.bilinear_interp(image[None], out_size=[height, width], **options), "y")
    return pl.compile(b.program, opt=0)({})["y"][0]


def cropped(image, size):
    width, height = np.broadcast_to(size, 2)
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]


def normalized(image, mean, std, scale=1 / 255, order="", channel_num=3):
    return (image * scale - mean) / std


STEPS = {
    "ResizeImage": resized,
    "CropImage": cropped,
    "NormalizeImage": normalized,
    "ToCHWImage": lambda image: image.transpose(2, 0, 1),
}


def classify(folder, file):
    settings = yaml.safe_load(Path(folder, "inference.yml").read_bytes())
    program = pl.load(folder)
    ((name, wanted),) = program.inputs.items()
    with Image.open(file) as opened:
        image = np.atleast_3d(opened.convert("L" if wanted.shape[1] == 1 else "RGB"))
    for step in settings["PreProcess"]["transform_ops"]:
        ((kind, options),) = step.items()
        if kind not in STEPS:
            sys.exit(f"this example is for classifiers, and has no step called {kind}")
        image = STEPS[kind](image.astype("float32"), **options or {})
    (scores,) = pl.compile(program)({name: image[None].astype("float32")}).values()
    return settings["PostProcess"]["Topk"]["label_list"][scores.argmax()], scores.max()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        print("{} ({:.1%})".format(*classify(*sys.argv[1:])))
    except (OSError, pl.PirliteError) as error:
        sys.exit(f"expected a model's unpacked folder and an image: {error}")
