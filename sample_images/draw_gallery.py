"""Redraw the pictures that the README shows: python sample_images/draw_gallery.py"""

from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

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
            page.paste(
                ImageOps.fit(picture.convert("RGB"), cell, centering=(0.5, 0.2)), (left, top + CAPTION)
            )
    return page


def row(name, *runs):
    image = HERE / name
    return [(image.name, Image.open(image))] + [
        (caption, acsfcm.segment(image, **options).overlay()) for caption, options in runs
    ]


if __name__ == "__main__":
    both = ("classes: -k 5", {"classes": 5}), ("regions: no options", {})
    photos = [row(name, *both) for name in ("coffee.png", "rocket.jpg", "astronaut.png")]
    sheet(photos[:1], (480, 320)).save(GALLERY / "coffee.jpg", quality=88)
    sheet(photos[1:], (480, 320)).save(GALLERY / "photos.jpg", quality=88)
    plain = ("-k 4", {"classes": 4})
    scenes = [
        row("scenes/noisy.png", plain, ("-k 4 --smooth auto", {"classes": 4, "smooth": "auto"})),
        row("scenes/textured.png", plain, ("-k 4 --texture 1", {"classes": 4, "texture": 1})),
    ]
    sheet(scenes, (360, 240)).save(GALLERY / "scenes.jpg", quality=85)
