"""SVG: a path of smooth curves for each shape, filled with its label's colour."""

import re
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np

from acsfcm.core.jit import F64x2, I64x1, U8x1, exact_kernel, subroutine
from acsfcm.core.output_table import Target
from acsfcm.io.palette import hex_code
from acsfcm.measure.outlines import Outlines, trace_outlines
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.rasters import mean_colours
from acsfcm.outputs.shapes import Shapes

_MOST_BULGE = 0.7  # pixels from an edge to its curve's handle; a bend that needs more is a corner
_MOVE, _LINE, _CURVE, _CLOSE, _COMMA, _MINUS, _POINT, _ZERO = b"Mlcz,-.0"
_MOST_BYTES = 100  # that a point takes
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@subroutine
def _put(text: U8x1, at: int, before: int, value: float) -> int:
    """Write a byte and then a number, to a hundredth. Returns the place after them."""
    hundredths = np.int64(np.rint(100 * value))
    text[at], text[at + 1] = before, _MINUS
    at += 1 + int(hundredths < 0)
    whole, part = np.uint32(abs(hundredths) // 100), abs(hundredths) % 100
    last, rest = at, whole
    while rest > 9:
        last, rest = last + 1, np.uint32(rest // 10)
    for place in range(last, at - 1, -1):
        text[place], whole = _ZERO + whole % 10, np.uint32(whole // 10)
    text[last + 1], text[last + 2], text[last + 3] = _POINT, _ZERO + part // 10, _ZERO + part % 10
    return last + (1 if not part else 4 if part % 10 else 3)


@subroutine
def _tangent(ring: F64x2, is_corner: U8x1, i: int) -> complex:
    """A unit vector along the curve at a point, or 0 at a corner. `i` counts back from the ring's end."""
    if is_corner[i]:
        return 0j
    before = i + len(ring) - 1
    edge = complex(ring[i + 1, 0] - ring[i, 0], ring[i + 1, 1] - ring[i, 1])
    tangent = edge + complex(ring[i, 0] - ring[before, 0], ring[i, 1] - ring[before, 1])
    tangent *= 1 / np.sqrt(tangent.real**2 + tangent.imag**2)
    return 0j if abs((tangent.conjugate() * edge).imag) / 3 > _MOST_BULGE + 5e-7 else tangent


@exact_kernel
def _write_curves(
    points: F64x2, is_corner: U8x1, starts: I64x1, order: I64x1, text: U8x1, ends: I64x1
) -> None:
    """Through each ring's points by a Catmull-Rom spline, which is the same curve in either direction."""
    at = 0
    for rank, index in enumerate(order):
        ring, corners = (
            points[starts[index] : starts[index + 1]],
            is_corner[starts[index] : starts[index + 1]],
        )
        at = _put(text, _put(text, at, _MOVE, ring[0, 0]), _COMMA, ring[0, 1])
        leaving = first = _tangent(ring, corners, -len(ring))
        for i in range(-len(ring), 0):
            arriving = _tangent(ring, corners, i + 1) if i < -1 else first
            edge = complex(ring[i + 1, 0] - ring[i, 0], ring[i + 1, 1] - ring[i, 1])
            reach, is_curved = np.sqrt(edge.real**2 + edge.imag**2) / 3, leaving != 0 or arriving != 0
            handles, before = (leaving * reach, edge - arriving * reach, edge), _CURVE if is_curved else _LINE
            for handle in range(0 if is_curved else 2, 3):
                at = _put(text, _put(text, at, before, handles[handle].real), _COMMA, handles[handle].imag)
                before = _COMMA
            leaving = arriving
        text[at] = _CLOSE
        ends[rank + 1] = at = at + 1


def _paths(outlines: Outlines) -> dict[int, str]:
    """By shape."""
    order, points = np.argsort(outlines.ring_labels, kind="stable"), outlines.points
    text, ends = np.empty(_MOST_BYTES * len(points), np.uint8), np.zeros(len(order) + 1, np.int64)
    _write_curves(points, outlines.is_corner.view(np.uint8), outlines.starts, order, text, ends)
    numbers, firsts = np.unique(outlines.ring_labels[order], return_index=True)
    spans = pairwise([*ends[firsts], ends[-1]])
    return {n: str(text[a:b].data, "ascii") for n, (a, b) in zip(numbers.tolist(), spans, strict=True)}


def _underlay(root: ElementTree.Element, shapes: Shapes, colours: dict[str, str]) -> None:
    """Stroke the paths with these ids beneath all fills, whose blended edges would leave a hairline."""
    group = ElementTree.Element("g", {"stroke-width": "2", "stroke-linejoin": "round"})
    root.insert(0, group)
    root.set("xmlns:xlink", "http://www.w3.org/1999/xlink")
    for name, colour in colours.items():
        ElementTree.SubElement(group, "use", {"xlink:href": f"#{name}"}, stroke=colour)
    if not shapes.numbers.all():
        [silhouette] = _paths(trace_outlines((shapes.numbers > 0).astype(np.uint8))).values()
        ElementTree.SubElement(ElementTree.SubElement(root, "clipPath", id="filled"), "path", d=silhouette)
        group.set("clip-path", "url(#filled)")


def write_svg(result: Segmentation, target: Target) -> None:
    shapes, colours = Shapes.of(result), mean_colours(result)
    height, width = shapes.numbers.shape
    frame = {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    root = ElementTree.Element("svg", frame, xmlns="http://www.w3.org/2000/svg")
    kind = "object" if shapes.are_objects else "label"
    fills = {}
    for number, outline in _paths(trace_outlines(shapes.numbers)).items():
        label, name = shapes.label_of(number), f"{kind}-{number}"
        fills[name] = hex_code(colours[label if label <= result.count else 1])  # a named part of a subject
        element = ElementTree.SubElement(root, "path", id=name, fill=fills[name], d=outline)
        ElementTree.SubElement(element, "title").text = _NOT_IN_XML.sub("\ufffd", shapes.names[label])
    if len(fills) > 1 and not shapes.are_objects:
        _underlay(root, shapes, fills)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(target.path, encoding="utf-8", xml_declaration=True)
