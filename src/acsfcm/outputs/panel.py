"""One figure with the photo, overlay, uncertainty, legend and the search's convergence."""

import threading
import warnings
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from acsfcm.core.output_table import Target
from acsfcm.features.value_range import to_screen
from acsfcm.methods.result import Segmentation
from acsfcm.outputs.overlay import page_overlay
from acsfcm.outputs.rasters import UNCERTAINTY_COLOURS, uncertainty
from acsfcm.outputs.wording import finding_of

_SIDE = 900
_LEGEND_ROWS = 14
_MOST_NUMBERS = 300
_drawing = threading.Lock()  # Matplotlib's font cache is not thread-safe


def _legend(axes: Axes, entries: list[dict[str, Any]]) -> None:
    largest = sorted(entries, key=lambda entry: -entry["pixels"])[:_LEGEND_ROWS]
    shown = sorted(largest, key=lambda entry: entry["label"])
    bars = axes.barh(
        range(len(shown)),
        [100 * entry["fraction"] for entry in shown],
        color=[entry["mask_color"] for entry in shown],
    )
    axes.bar_label(bars, fmt="%.1f%%", padding=3)
    names = [f"{entry['label']} {(entry['name'] or '')[:24]}".strip() for entry in shown]
    axes.set_yticks(range(len(shown)), names, parse_math=False)
    axes.set(xticks=[], xmargin=0.12, ylim=(len(shown) - 0.4, -0.6))
    axes.set_title(
        "Share of the picture"
        + (f" (largest {len(shown)} of {len(entries)})" if len(shown) < len(entries) else "")
    )
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def _convergence(axes: Axes, history: list[float]) -> None:
    axes.set_title("Cuckoo search")
    if len(history) < 2 or history[-1] <= 0:
        axes.text(0.5, 0.5, "No search was needed", ha="center", color="0.4")
        axes.set_axis_off()
        return
    excess = 100 * (np.array(history) / history[-1] - 1)
    axes.plot(excess, marker="o", markersize=4, clip_on=False)
    axes.set(xlabel="iteration", ylabel="J above the final best, %", ylim=(0, max(1.1 * excess[0], 0.01)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)


def _number_regions(axes: Axes, labels: NDArray[Any]) -> None:
    """Write each region's number where it is farthest from any other."""
    from scipy import ndimage

    is_inside = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
    room = ndimage.distance_transform_edt(np.pad(is_inside, 1))[1:-1, 1:-1]
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    largest = [label for label in np.argsort(-areas)[:_MOST_NUMBERS] if areas[label]]
    size, halo = 10 if len(largest) <= 40 else 6, [withStroke(linewidth=2, foreground="black")]
    for label, (row, column) in zip(largest, ndimage.maximum_position(room, labels, largest), strict=True):
        axes.text(
            column, row, str(label), ha="center", va="center", color="white", size=size, path_effects=halo
        )


def write_panel(result: Segmentation, target: Target) -> None:
    summary, index = target.summary, len(result.pages) // 2
    page = result.pages[index]
    height, width = page.labels.shape
    step = -(-max(height, width) // _SIDE)
    photo = to_screen(page.picture.pixels[::step, ::step], result.levels)
    if page.picture.alpha is not None:
        photo = np.dstack([photo, page.picture.alpha[::step, ::step]])
    pictures = {
        "Image" if len(result.pages) == 1 else f"Page {index + 1}": photo,
        finding_of(summary).capitalize(): np.asarray(page_overlay(result, index, _SIDE))[..., :3],
        "Uncertainty": uncertainty(result).pages[index][::step, ::step] / 255,
    }
    picture_height = 4.2 * min(max(height / width, 0.3), 1.4) + 0.4
    with _drawing, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(figsize=(13.5, picture_height + 3.4), layout="constrained")
        figure.suptitle(
            (summary["image"] or "").encode(errors="replace").decode(), parse_math=False, fontweight="bold"
        )
        above, below = figure.subfigures(2, 1, squeeze=False, height_ratios=(picture_height, 3)).flat
        views = above.subplots(1, 3)
        for axes, (title, picture) in zip(views, pictures.items(), strict=True):
            drawn = axes.imshow(picture, cmap=ListedColormap(UNCERTAINTY_COLOURS / 255), vmin=0, vmax=1)
            axes.set_title(title)
            axes.set_axis_off()
        if summary["kind"] == "regions":
            _number_regions(views[1], page.labels[::step, ::step])
        above.colorbar(drawn, cax=axes.inset_axes((1.02, 0, 0.03, 1)), ticks=(0, 1)).set_ticklabels(
            ["sure", "undecided"]
        )
        legend, convergence = below.subplots(1, 2)
        _legend(legend, summary["labels"])
        _convergence(convergence, result.findings.history)
        figure.savefig(
            target.path, format="png", dpi=110, metadata={"Software": None}, pil_kwargs={"compress_level": 1}
        )
