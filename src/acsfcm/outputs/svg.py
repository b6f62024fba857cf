"""SVG: a path of smooth curves for each shape, filled with its label's colour."""

import re
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np

from acsfcm.core.output_table import Target
from acsfcm.io.palette import hex_code
from acsfcm.measure.outlines import Outlines, neighbours_in_rings, trace_outlines
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.rasters import mean_colours
from acsfcm.outputs.shapes import Shapes

_MOST_BULGE = 0.7  # pixels from an edge to its curve's handle; a bend that needs more is a corner
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _segments(outlines: Outlines) -> list[str]:
    """From each point to the next, as a Catmull-Rom spline, which is the same curve in either direction."""
    points, (before, after) = outlines.points, neighbours_in_rings(outlines.starts)
    edges = points[after] - points
    lengths = np.hypot(*edges.T)[:, None]
    tangents = edges + edges[before]
    tangents /= np.hypot(*tangents.T)[:, None]
    bulges = np.abs(tangents[:, 0] * edges[:, 1] - tangents[:, 1] * edges[:, 0]) / 3
    is_corner = outlines.is_corner | (bulges.round(6) > _MOST_BULGE)
    tangents[is_corner] = 0
    handles = np.hstack([tangents * lengths / 3, edges - tangents[after] * lengths / 3, edges]).round(2) + 0.0
    return [
        "l{4:g} {5:g}".format(*own) if is_straight else "c{:g} {:g} {:g} {:g} {:g} {:g}".format(*own)
        for own, is_straight in zip(handles.tolist(), (is_corner & is_corner[after]).tolist(), strict=True)
    ]


def _paths(outlines: Outlines) -> dict[int, str]:
    segments, starts, rings = _segments(outlines), outlines.starts.tolist(), defaultdict(list)
    for number, start, end in zip(outlines.ring_labels.tolist(), starts, starts[1:], strict=False):
        x, y = outlines.points[start]
        rings[number].append(f"M{x:g} {y:g}{''.join(segments[start:end])}z")
    return {number: "".join(own) for number, own in sorted(rings.items())}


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
        fills[name] = hex_code(colours[label])
        element = ElementTree.SubElement(root, "path", id=name, fill=fills[name], d=outline)
        ElementTree.SubElement(element, "title").text = _NOT_IN_XML.sub("\ufffd", shapes.names[label])
    if len(fills) > 1 and not shapes.are_objects:
        _underlay(root, shapes, fills)
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(target.path, encoding="utf-8", xml_declaration=True)
