"""Draw the plots in field/, and strokes on one of them in marks/: python sample_images/draw_field.py"""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter

HERE = Path(__file__).parent
HEIGHT, WIDTH = 240, 320
PLANT_COUNTS = {"bare": 0, "seedlings": 3, "rows": 16, "canopy": 700}
MARKED_PLOT = "rows"
SOIL, PLANT = 1, 2


def mottle(rng, size):
    noise = gaussian_filter(rng.normal(size=(HEIGHT, WIDTH)), size)
    return (noise / noise.std())[..., None]


def plot(plants, seed):
    """A picture, where its plants are, and the stem and tip of each leaf."""
    rng = np.random.default_rng(seed)
    ground = np.array([122, 96, 72]) * (1 + 0.1 * mottle(rng, 1.2) + 0.08 * mottle(rng, 9))
    picture, cover = Image.fromarray(ground.clip(0, 255).astype(np.uint8)), Image.new("1", (WIDTH, HEIGHT))
    pen, cover_pen, leaves = ImageDraw.Draw(picture), ImageDraw.Draw(cover), []
    for x, y in rng.uniform(0, (WIDTH, HEIGHT), (25, 2)):
        pen.ellipse((x, y, x + rng.uniform(3, 9), y + rng.uniform(3, 7)), fill=(165, 158, 146))  # a stone
    along = np.linspace(0, 1, 12)
    for stem in rng.uniform(0, (WIDTH, HEIGHT), (plants, 2)) @ [1, 1j]:
        for angle in rng.uniform(0, 1.2) + np.arange(5) * 2 * np.pi / 5:
            tip, edge = rng.uniform(18, 32) * np.exp(1j * angle), 0.22j * np.sin(np.pi * along)
            outline = [(z.real, z.imag) for z in stem + tip * np.append(along + edge, (along - edge)[::-1])]
            green = np.array([78, 140, 58]) * rng.uniform(0.65, 1.25) + rng.normal(0, 5, 3)
            pen.polygon(outline, fill=tuple(green.astype(int).tolist()))
            cover_pen.polygon(outline, fill=1)
            leaves.append((stem, stem + tip))
    lit = gaussian_filter(np.asarray(picture, float), (0.6, 0.6, 0)) * (1 + 0.1 * mottle(rng, 30))
    return (lit + rng.normal(0, 2, lit.shape)).clip(0, 255).astype(np.uint8), np.asarray(cover), leaves


def strokes(cover, leaves):
    """0 is unmarked. Each stroke is cut to its own class."""
    on_soil, on_plants = Image.new("1", (WIDTH, HEIGHT)), Image.new("1", (WIDTH, HEIGHT))
    for y in (40, 120, 200):
        ImageDraw.Draw(on_soil).line([(x, y + 18 * np.sin(x / 35)) for x in range(15, 305, 5)], 1, 3)
    for stem, tip in leaves[::6]:
        ImageDraw.Draw(on_plants).line(
            [(z.real, z.imag) for z in stem + (tip - stem) * np.array([0.2, 0.8])], 1, 3
        )
    is_clear = gaussian_filter(cover.astype(float), 2) < 0.02
    return (SOIL * (np.asarray(on_soil) & is_clear) + PLANT * (np.asarray(on_plants) & cover)).astype(
        np.uint8
    )


if __name__ == "__main__":
    for folder in ("field", "marks"):
        (HERE / folder).mkdir(exist_ok=True)
    for seed, (name, plants) in enumerate(PLANT_COUNTS.items()):
        picture, cover, leaves = plot(plants, seed)
        Image.fromarray(picture).save(HERE / "field" / f"{name}.jpg", quality=92, subsampling=0)
        print(f"{name}: {cover.mean():.1%} cover")
        if name == MARKED_PLOT:
            marks = Image.fromarray(strokes(cover, leaves))
            marks.putpalette([0, 0, 0, 200, 120, 40, 40, 220, 80])
            marks.save(HERE / "marks" / f"{name}.png", transparency=0)
    (HERE / "marks" / "class_names.txt").write_text("unlabelled\nsoil\nplant\n")
