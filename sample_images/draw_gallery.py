"""Redraw the pictures that the manual shows: python sample_images/draw_gallery.py"""

import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps
from skimage import data

import acsfcm

HERE = Path(__file__).parent
GALLERY = HERE.parent / "outputs" / "gallery"
GAP, CAPTION = 6, 28


def sheet(rows, cell):
    """Rows of (caption, picture) pairs."""
    width, height = cell[0] + GAP, cell[1] + CAPTION
    page = Image.new("RGB", (len(rows[0]) * width - GAP, len(rows) * height), "white")
    pen = ImageDraw.Draw(page)
    for down, row in enumerate(rows):
        for across, (caption, picture) in enumerate(row):
            left, top = across * width, down * height
            pen.text((left + 2, top + 5), caption.replace(" ", "  "), "black", ImageFont.load_default(16))
            page.paste(ImageOps.fit(picture.convert("RGB"), cell, centering=(0.5, 0)), (left, top + CAPTION))
    return page


def overlay(name, **options):
    return acsfcm.segment(HERE / name, **options).overlay()


def cutout(name):
    with tempfile.TemporaryDirectory() as folder:
        acsfcm.segment(HERE / name, subject=True).save(folder, background="#dfe7f0")
        with Image.open(next(Path(folder).glob("*_cutout.png"))) as picture:
            return picture.copy()


def counted(caption, pixels, **options):
    result = acsfcm.segment(pixels, **options)
    return f"{caption}: {result.objects.count}", result.overlay()


def row(name, *runs):
    photo = (Path(name).name, Image.open(HERE / name))
    return [photo, *((caption, overlay(name, **options)) for caption, options in runs)]


if __name__ == "__main__":
    names = "coffee.png", "ihc.png", "astronaut.png"
    answers = overlay(names[0]), overlay(names[1], classes=3), cutout(names[2])
    questions = [
        [(name, Image.open(HERE / name)) for name in names],
        list(zip(("1. Regions", "2. Classes", "3. The subject"), answers, strict=True)),
    ]
    sheet(questions, (390, 270)).save(GALLERY / "questions.jpg", quality=88)
    counts = [
        counted("Stained tissue", data.immunohistochemistry()[:394], objects=2, bands="hematoxylin"),
        counted("Coins in uneven light", data.coins(), objects=2),
        counted("A cell by quantitative phase", data.cell()[180:603], objects=2),
    ]
    sheet([counts], (390, 300)).save(GALLERY / "laboratory.jpg", quality=88)
    plain = ("-k 4", {"classes": 4})
    scenes = [
        row("scenes/noisy.png", plain, ("-k 4 --smooth auto", {"classes": 4, "smooth": "auto"})),
        row("scenes/textured.png", plain, ("-k 4 --texture 1", {"classes": 4, "texture": 1})),
    ]
    sheet(scenes, (360, 240)).save(GALLERY / "scenes.jpg", quality=85)
