"""Random screenshots, tables and scanned pages, with exact labels for their panels and blocks."""

from functools import cache
from itertools import pairwise
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from skimage.measure import label

FONTS = ("DejaVuSans", "DejaVuSerif", "DejaVuSansMono", "STIXGeneral", "cmr10", "cmss10")
LETTERS = np.array(list("eeeettaaooiinnsshhrrdlcumwfgypbvk"))
# Each of five imagined people draws all that is at their level or a coarser one.
PANEL, BLOCK, ROW, CELL = range(4)
PEOPLE = (PANEL, BLOCK, BLOCK, ROW, CELL)


@cache
def font(name, size):
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf" / f"{name}.ttf", size)


class Sheet:
    """A picture and its labels, drawn together. Boxes are (left, top, right, bottom)."""

    def __init__(self, size, paper, rng, photos):
        self.rng, self.photos, self.count = rng, photos, 0
        self.picture = Image.new("RGB", size, paper)
        self.pen = ImageDraw.Draw(self.picture)
        self.labels = [Image.new("I", size) for _ in range(CELL + 1)]
        self.em = int(max(size) / rng.uniform(45, 120))
        self.face, self.accent = rng.choice(FONTS), tuple(rng.integers(20, 235, 3).tolist())

    def mark(self, box, level, radius=0):
        self.count += 1
        for labels in self.labels[level:]:
            ImageDraw.Draw(labels).rounded_rectangle(box, radius, self.count)

    def tinted(self, colour, strength):
        """A colour that differs from `colour` by about `strength` levels."""
        away = -1 if np.mean(colour) > 128 else 1
        shift = away * strength + self.rng.normal(0, strength / 5, 3)
        return tuple(np.clip(colour + shift, 0, 255).astype(int).tolist())

    def words(self, x, y, width, paper, scale=1.0, digits=False):
        """One line of text, no wider than `width`; returns where it ends."""
        face, letters = font(self.face, int(self.em * scale)), list("0123456789.") if digits else LETTERS
        text = self.rng.choice(letters, int(width / (0.35 * self.em * scale)) + 1)
        text[self.rng.random(len(text)) < (0 if digits else 0.18)] = " "
        text = "".join(text).capitalize()
        text = text[: int(len(text) * width / max(face.getlength(text), width))]
        ink = (
            self.tinted(paper, 180) if self.rng.random() < 0.15 else (0 if np.mean(paper) > 128 else 235,) * 3
        )
        self.pen.text((x, y), text, ink, face)
        return x + face.getlength(text)

    def paragraphs(self, box, paper):
        left, top, right, bottom = box
        step, is_ragged = self.em * self.rng.uniform(1.15, 1.8), self.rng.random() < 0.4
        lines = np.arange(top, bottom - self.em, step)
        ends = [
            self.words(left, y, (right - left) * (self.rng.uniform(0.5, 1) if is_short else 1), paper)
            for y, is_short in zip(lines, is_ragged | (self.rng.random(len(lines)) < 0.15), strict=True)
        ]
        if len(lines) > 1:
            margin = self.em // 2
            self.mark((left - margin, top - margin, max(ends) + margin, lines[-1] + self.em + margin), BLOCK)

    def table(self, box, paper):
        rng, (left, top, right, bottom) = self.rng, box
        rows = max(int((bottom - top) / self.em / rng.uniform(1.6, 3.5)), 1)
        widths = rng.uniform(1, 2.5, max(int((right - left) / self.em / rng.uniform(6, 16)), 1))
        xs, ys = (
            left + (right - left) * np.cumsum([0, *widths]) / widths.sum(),
            np.linspace(top, bottom, rows + 1),
        )
        rule = self.tinted(paper, rng.uniform(25, 200))
        stripe = self.tinted(paper, rng.uniform(6, 22)) if rng.random() < 0.35 else paper
        head = [paper, self.tinted(paper, 35), self.accent][rng.integers(3)]
        has_columns, thickness, are_numbers = (
            rng.random() < 0.65,
            int(rng.integers(1, 3)),
            rng.random(len(xs)) < 0.5,
        )
        self.mark(box, BLOCK)
        for row, (y, below) in enumerate(pairwise(ys)):
            fill = head if row == 0 else (paper, stripe)[row % 2]
            self.pen.rectangle((left, y, right, below), fill)
            self.pen.line((left, y, right, y), rule, thickness)
            is_head = row == 0 and head != paper
            self.mark((left, y, right, below), PANEL if is_head else ROW if fill != paper else CELL)
            for x, end, digits in zip(xs, xs[1:], are_numbers, strict=False):
                width = max(end - x - self.em, 1) * rng.uniform(0.2, 0.9)
                self.words(
                    x + self.em / 2, (y + below) / 2 - 0.6 * self.em, width, fill, digits=digits and row
                )
                if has_columns:
                    self.pen.line((x, y, x, below), rule, thickness)
                    self.mark((x, y, end, below), CELL)
        self.pen.line((left, bottom, right, bottom), rule, thickness)
        if has_columns:
            self.pen.line((right, top, right, bottom), rule, thickness)

    def photo(self, box, _):
        left, top, right, bottom = box
        photo = Image.fromarray(self.photos[self.rng.integers(len(self.photos))])
        self.picture.paste(photo.resize((right - left + 1, bottom - top + 1)), (left, top))
        self.mark(box, PANEL)

    def chart(self, box, paper):
        left, top, right, bottom = box
        self.mark(box, BLOCK)
        self.pen.line((left, top, left, bottom, right, bottom), self.tinted(paper, 120), 2)
        xs = np.linspace(left + self.em, right, self.rng.integers(5, 20))
        ys = self.rng.uniform(top, bottom, len(xs))
        if self.rng.random() < 0.5:
            self.pen.line(np.c_[xs, ys].ravel().tolist(), self.accent, 3)
            return
        for x, end, y in zip(xs, xs[1:], ys, strict=False):
            self.pen.rectangle((x, y, x + 0.7 * (end - x), bottom), self.accent)
            self.mark((x, y, x + 0.7 * (end - x), bottom), BLOCK)

    def panel(self, box, paper, radius=0):
        """Fill a box with a colour of its own, or rule it off, and return its colour."""
        kind = self.rng.random()
        fill = self.tinted(paper, self.rng.uniform(6, 30)) if kind < 0.55 else paper
        if kind > 0.75:
            fill = [self.accent, self.tinted(paper, 200), self.tinted(paper, 200)][self.rng.integers(3)]
        rule = self.tinted(paper, self.rng.uniform(30, 80)) if 0.35 < kind <= 0.75 else None
        self.pen.rounded_rectangle(box, radius, fill, rule, int(self.rng.integers(1, 3)))
        self.mark(box, PANEL, radius)
        return fill

    def fill(self, box, paper, cards, depth=0):
        """Lay blocks out in a box, by splitting it at random."""
        rng, (left, top, right, bottom) = self.rng, box
        width, height, gap = right - left, bottom - top, int(self.em * rng.uniform(0.8, 1.8))
        if min(width, height) < 3 * self.em:
            return
        if max(width, 2 * height) > 26 * self.em and rng.random() < (0.85, 0.7, 0.5, 0.3, 0)[depth]:
            if width > 26 * self.em and rng.random() < width / (width + 1.5 * height):
                x = left + int(width * rng.choice([0.33, 0.5, 0.5, 0.67]))
                halves = (left, top, x - gap, bottom), (x + gap, top, right, bottom)
            else:
                y = top + int(height * rng.uniform(0.25, 0.75))
                halves = (left, top, right, y - gap), (left, y + gap, right, bottom)
            for half in halves:
                self.fill(half, paper, cards, depth + 1)
            return
        if rng.random() < cards and min(width, height) > 7 * self.em:
            paper = self.panel(box, paper, int(rng.choice([0, self.em // 2])))
            left, top, right, bottom = left + gap, top + gap, right - gap, bottom - gap
        if rng.random() < 0.4 and bottom - top > 8 * self.em:
            end = self.words(left, top, (right - left) * rng.uniform(0.3, 0.8), paper, rng.uniform(1.2, 1.8))
            self.mark((left - self.em // 2, top - self.em // 4, end + self.em // 2, top + 2.2 * self.em), ROW)
            top += int(3.5 * self.em)
        if rng.random() < 0.25:
            bottom = top + max(int((bottom - top) * rng.uniform(0.3, 1)), 3 * self.em)
        blocks = [self.paragraphs, self.table, self.photo, self.chart]
        blocks[rng.choice(4, p=[0.45, 0.33, 0.12, 0.1])]((left, top, right, bottom), paper)

    def bars(self, paper):
        """Draw toolbars and side panels, and return the box that is left."""
        rng, em, (right, bottom) = self.rng, self.em, self.picture.size
        left = top = 0
        for _ in range(rng.integers(3)):
            height = int(em * rng.uniform(2, 4.5))
            fill = self.panel((0, top, right, top + height), paper)
            for x in np.arange(em, right * rng.uniform(0.1, 0.9), 8 * em):
                self.words(x, top + height / 2 - 0.6 * em, em * rng.uniform(3, 6), fill)
            top += height
        if rng.random() < 0.3:
            bottom -= 2 * em
            self.words(em, bottom + em / 3, right / 4, self.panel((0, bottom, right, bottom + 2 * em), paper))
        for is_left in (True, False):
            if rng.random() < (0.6 if is_left else 0.2):
                width = int(right * rng.uniform(0.12, 0.25))
                x = 0 if is_left else right - width
                fill = self.panel((x, top, x + width, bottom), paper)
                for y in np.arange(top + em, bottom * rng.uniform(0.4, 0.95), em * rng.uniform(1.5, 3)):
                    self.words(x + em, y, (width - 2 * em) * rng.uniform(0.3, 1), fill)
                left, right = (width, right) if is_left else (left, x)
        return left, top, right, bottom

    def scan(self):
        """Tilt, blur and shade the sheet, as a scanner would."""
        angle, (width, height) = self.rng.normal(0, 0.8), self.picture.size
        paper = self.picture.getpixel((0, 0))
        tilted = self.picture.rotate(angle, Image.Resampling.BILINEAR, fillcolor=paper)
        self.labels = [labels.rotate(angle) for labels in self.labels]
        light = Image.fromarray(self.rng.uniform(self.rng.uniform(0.6, 1), 1, (3, 3)).astype(np.float32))
        light = np.asarray(light.resize((width, height), Image.Resampling.BICUBIC))[..., None]
        grain = self.rng.uniform(0, 8) * self.rng.standard_normal((height, width, 1), np.float32)
        seen = np.asarray(tilted.filter(ImageFilter.BoxBlur(self.rng.uniform(0, 1)))) * light + grain
        self.picture = Image.fromarray(seen.clip(0, 255).astype(np.uint8))


def draw_document(rng, photos):
    """A screenshot, a table or a page, with five people's labels at about the working size."""
    kind = rng.choice(["screen", "page", "table"], p=[0.5, 0.3, 0.2])
    size = (1440, 864) if kind == "screen" or (kind == "table" and rng.random() < 0.7) else (960, 1344)
    grey = (
        rng.integers(15, 50) if kind == "screen" and rng.random() < 0.3 else rng.choice([255, 255, 245, 232])
    )
    paper = (int(grey),) * 3 if kind != "page" else (int(grey), int(grey) - 3, int(grey - rng.integers(30)))
    sheet = Sheet(size, paper, rng, photos)
    left, top, right, bottom = sheet.bars(paper) if kind == "screen" else (0, 0, *size)
    margin = int(sheet.em * (rng.uniform(1, 3) if kind == "screen" else rng.uniform(1, 8)))
    box = left + margin, top + margin, right - margin, bottom - margin
    if kind == "table":
        sheet.table(box, paper)
    else:
        sheet.fill(box, paper, cards=rng.choice([0, 0.5, 1]) if kind == "screen" else 0.05)
    if kind != "screen" and rng.random() < 0.6:
        sheet.scan()
    levels = [label(np.asarray(labels)[1::3, 1::3], background=-1, connectivity=1) for labels in sheet.labels]
    return np.asarray(sheet.picture), np.stack([levels[level] for level in PEOPLE])
