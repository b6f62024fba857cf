"""What a summary says, in words."""

from collections.abc import Mapping
from typing import Any

from acsfcm.core.text import counted, some_of
from acsfcm.core.units import friendly

_MOST_SIZES = 6


def finding_of(summary: dict[str, Any]) -> str:
    if objects := summary.get("objects"):
        return counted(objects["count"], "object")
    if summary["kind"] == "subject":
        share = summary["labels"][0]["fraction"]
        return f"subject on {share:.1%} of the picture" if share else "no subject"
    if summary["kind"] == "classes":
        return counted(summary["count"], "class", "classes")
    return counted(summary["count"], "region")


def _size_of(label: dict[str, Any], unit: str) -> str:
    """A series has the range of its time points."""
    sizes = label.get("sizes") or [label["size"]]
    return " to ".join(dict.fromkeys(friendly(size, unit) for size in (min(sizes), max(sizes))))


def _objects_line(summary: dict[str, Any]) -> str:
    objects, unit, parts = summary["objects"], summary.get("unit"), []
    if len(split := [entry for entry in summary["labels"] if "objects" in entry]) > 1:
        parts.append(", ".join(f"{own['objects']:,} of {own['name'] or own['label']}" for own in split))
    if objects["count"]:
        median = friendly(objects["median_size"], unit) if unit else f"{objects['median_pixels']:,.0f} pixels"
        parts.append(f"median size {median}")
    if objects["dropped"]:
        larger = f" or larger than {most:,}" if (most := summary["settings"].get("max_size")) else ""
        parts.append(f"{objects['dropped']:,} smaller than {objects['min_size']:,}{larger} pixels dropped")
    return "; ".join(parts)


def dropped_line(dropped: Mapping[str, int]) -> str:
    """What a training set lacks of the masks, if anything."""
    if not any(dropped.values()):
        return ""
    specks, pinholes = counted(dropped["specks"], "speck"), counted(dropped["pinholes"], "pinhole")
    return f"Training labels: {specks} dropped and {pinholes} filled; --min-size 0 keeps them."


def measurements_of(summary: dict[str, Any]) -> list[str]:
    """Lines for the objects, and for the labels whose real size or name is known."""
    unit, lines = summary.get("unit"), []
    if "objects" in summary:
        lines.append(_objects_line(summary))
    is_named = summary["kind"] != "subject" and any(entry["name"] for entry in summary["labels"])
    if unit or is_named:
        amounts = []
        for entry in summary["labels"]:
            share = f"{entry['fraction']:.1%}"
            amount = f"{_size_of(entry, unit)} ({share})" if unit else share
            amounts.append(f"{entry['name'] or entry['label']}: {amount}")
        lines.append(some_of(amounts, _MOST_SIZES))
    lines.append(dropped_line(summary.get("training_dropped", {})))
    return [line for line in lines if line]
