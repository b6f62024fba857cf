"""SVG: a path of smooth curves for each shape, filled with its label's colour."""

import re
from collections import defaultdict
from xml.etree import ElementTree

import numpy as np

from acsfcm.core.output_table import Target
from acsfcm.core.windows import spans
from acsfcm.io.palette import hex_code
from acsfcm.measure.outlines import Outlines, neighbours_in_rings, trace_outlines
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.rasters import mean_colours
from acsfcm.outputs.shapes import Shapes, json_numbers

_MOST_BULGE = 0.7  # pixels from an edge to its curve's handle; a bend that needs more is a corner
_MOVE, _LINE, _CURVE = range(10**9, 10**9 + 3)  # beyond any coordinate
_RINGS_AT_ONCE = 4096
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _curves(outlines: Outlines, rings: slice) -> list[str]:
    """Through each ring's points by a Catmull-Rom spline, which is the same curve in either direction."""
    starts = outlines.starts[rings.start : rings.stop + 1]
    taken, starts = slice(starts[0], starts[-1]), starts - starts[0]
    points, (before, after) = outlines.points[taken], neighbours_in_rings(starts)
    edges = points[after] - points
    lengths = np.hypot(*edges.T)[:, None]
    tangents = edges + edges[before]
    tangents /= np.hypot(*tangents.T)[:, None]
    bulges = np.abs(tangents[:, 0] * edges[:, 1] - tangents[:, 1] * edges[:, 0]) / 3
    is_corner = outlines.is_corner[taken] | (bulges.round(6) > _MOST_BULGE)
    tangents[is_corner] = 0
    is_straight = is_corner & is_corner[after]
    # A row for each point: the move to it, and the line or curve from it. Commands stand in as numbers.
    rows = np.column_stack(
        [
            np.full(len(points), _MOVE),
            points,
            np.where(is_straight, _LINE, _CURVE),
            tangents * lengths / 3,
            edges - tangents[after] * lengths / 3,
            edges,
        ]
    )
    is_written = np.ones(rows.shape, bool)
    is_written[:, :3], is_written[starts[:-1], :3], is_written[is_straight, 4:8] = False, True, False
    text = f",{json_numbers(rows[is_written], 2)[1:-1]},".replace(".0,", ",")
    for number, command in ((_MOVE, "zM"), (_LINE, "l"), (_CURVE, "c")):
        text = text.replace(f",{number},", command)
    return text[1:-1].split("z")


def _paths(outlines: Outlines) -> dict[int, str]:
    paths = defaultdict(list)
    for rings in spans(len(outlines.ring_labels), _RINGS_AT_ONCE):
        for number, curve in zip(outlines.ring_labels[rings].tolist(), _curves(outlines, rings), strict=True):
            paths[number].append(curve)
    return {number: "z".join(own) + "z" for number, own in sorted(paths.items())}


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
