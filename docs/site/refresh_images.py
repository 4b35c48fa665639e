"""Replace each of docs/images by a small copy of the figure of that name under a folder."""

import pathlib
import sys

from PIL import Image

IMAGES = pathlib.Path(__file__).parents[1] / "images"
MOST_PIXELS = (1400, 1000)
COLOURS = 64


def refresh(folder: pathlib.Path) -> None:
    for target in sorted(IMAGES.glob("*.png")):
        sources = list(folder.rglob(target.name))
        if len(sources) != 1:
            sys.exit(f"{len(sources)} examples or pages wrote {target.name}; one should.")
        image = Image.open(sources[0]).convert("RGB")
        image.thumbnail(MOST_PIXELS)
        image.quantize(COLOURS, Image.Quantize.FASTOCTREE).save(target, optimize=True)


if __name__ == "__main__":
    refresh(pathlib.Path(sys.argv[1]))
