"""Time a whole tool on pirlite and on its usual engine.

    python benchmarks/tools.py rapidocr [--options '{"Global.use_cls": false}'] [--pages A.png ...]

Each start has a process of its own, and reads every page once. The two sides take turns, and a
figure is the best start's. `--options` go to the tool's constructor. Without `--pages`, it draws
six pages of three sizes.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
import types

from timing import megabytes

WORDS = "Payment of 318.20 for order 7745 is expected within thirty days after delivery".split()  # noqa: SIM905


def open_rapidocr(on_pirlite, options):
    if on_pirlite:
        from pirlite.integrations.rapidocr import RapidOCR
    else:
        from rapidocr import RapidOCR
    ocr = RapidOCR(params=options)
    return lambda page: ocr(page).txts


def open_paddleocr(on_pirlite, options):
    from paddleocr import PaddleOCR

    if on_pirlite:
        from pirlite.integrations.paddlex import register

        register()
        options["engine"] = "pirlite"
    ocr = PaddleOCR(**options)
    return lambda page: ocr.predict(page)[0]["rec_texts"]


def open_rapidocr_for_paddle(on_pirlite, options):
    if on_pirlite:
        from pirlite.compat import paddle_inference

        sys.modules["paddle"] = types.SimpleNamespace(inference=paddle_inference)
    from rapidocr import EngineType

    engines = {f"{stage}.engine_type": EngineType.PADDLE for stage in ("Det", "Rec")}
    return open_rapidocr(False, options | engines)


def open_rapid_layout(options):
    from rapid_layout import RapidLayout

    layout = RapidLayout(**options)
    return lambda page: layout(page).class_names


def open_magika(options):
    from magika import Magika

    magika = Magika(**options)
    return lambda page: str(magika.identify_path(page).output.label)


def unchanged(open_tool):
    """For a tool that knows only `onnxruntime`."""

    def opened(on_pirlite, options):
        if on_pirlite:
            from pirlite.compat import onnxruntime

            onnxruntime.install()
        return open_tool(options)

    return opened


TOOLS = {
    "rapidocr": open_rapidocr,
    "paddleocr": open_paddleocr,
    "rapidocr-for-paddle": open_rapidocr_for_paddle,
    "rapidocr-unchanged": unchanged(lambda options: open_rapidocr(False, options)),
    "rapid-layout": unchanged(open_rapid_layout),
    "magika": unchanged(open_magika),
}


def draw_pages(folder):
    from PIL import Image, ImageDraw, ImageFont

    words = random.Random(0)
    for number, (width, height) in enumerate([(720, 500), (900, 1200), (1240, 700)] * 2):
        page, size = Image.new("RGB", (width, height), "white"), width // 36
        for top in range(size, height - 2 * size, 3 * size):
            text = " ".join(words.choices(WORDS, k=words.randint(2, 9)))
            ImageDraw.Draw(page).text((size, top), text, "black", ImageFont.load_default(size))
        page.save(path := f"{folder}/{number}.png")
        yield path


def read_pages(tool, on_pirlite, options, pages, started):
    read, results, ends = TOOLS[tool](on_pirlite, options), [], []
    for page in pages:
        results.append(read(page))
        ends.append(time.time())
    each = (ends[-1] - ends[0]) / max(len(pages) - 1, 1)
    print(
        "\n" + json.dumps([results, [each * 1e3, ends[0] - started, megabytes(at_its_peak=True)]])
    )


def start(options, on_pirlite, folder):
    python = options.python[-1 if on_pirlite else 0]
    job = json.dumps([options.tool, on_pirlite, options.options, options.pages, time.time()])
    settings = {"PIRLITE_CACHE_DIR": f"{folder}/cache", "ORT_DISABLE_TELEMETRY": "1"}
    command = [python, __file__, "--job", job]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("--options", type=json.loads, default={})
    parser.add_argument("--pages", nargs="+")
    parser.add_argument("--rounds", type=int, default=3)
    both = "one with the usual engine, then one with pirlite"
    parser.add_argument("--python", nargs=2, default=[sys.executable] * 2, help=both)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.pages = options.pages or list(draw_pages(folder))
        starts = {
            "pirlite, empty cache": [start(options, True, folder)],
            "pirlite": [],
            "usual": [],
        }
        for name in ["usual", "pirlite"] * options.rounds:
            starts[name].append(start(options, name == "pirlite", folder))
    print(f"{'':22}{'ms a page':>10}{'first page, s':>15}{'peak MB':>9}  results")
    for name, each in starts.items():
        results, figures = zip(*each, strict=True)
        page, first, memory = map(min, zip(*figures, strict=True))
        agrees = all(x == starts["usual"][0][0] for x in results)
        print(f"{name:22}{page:10.1f}{first:15.2f}{memory:9.0f}  {'same' if agrees else 'DIFFER'}")


if __name__ == "__main__":
    read_pages(*json.loads(sys.argv[2])) if sys.argv[1:2] == ["--job"] else main()
