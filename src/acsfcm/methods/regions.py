"""Cut a photo into its connected parts."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acsfcm.engine.fcm import Assignment, Floats, assign
from acsfcm.errors import AcsfcmError, UsageError
from acsfcm.features.backbone import model_name, patch_features
from acsfcm.graph.canvas import Canvas, make_canvas
from acsfcm.graph.connected import Indices, Runs, keep_connected
from acsfcm.graph.graph import Table, add_rows
from acsfcm.graph.grouping import Judges, gather_voters, group, threshold_for
from acsfcm.graph.outlines import to_full_size
from acsfcm.graph.pieces import PIECES, find_pieces
from acsfcm.graph.votes import FUZZINESS
from acsfcm.image import Image
from acsfcm.limits import MAX_REGIONS
from acsfcm.methods.classes import plan_of
from acsfcm.methods.labelling import Labeller, label_type
from acsfcm.methods.piece_labeller import PieceLabeller
from acsfcm.methods.result import Findings
from acsfcm.settings import Settings

_LEAD = 1.05  # a piece's own region has at least this many times any other's membership


def _connected_runs(picture: Image, canvas: Canvas, small: NDArray[np.uint16], threads: int | None) -> Runs:
    """Full-size labels, each in one piece. Numbers past those in `small` are islands that it did not show."""
    labels = to_full_size(canvas, small, picture.valid, threads)
    runs = Runs.of(labels)
    if canvas.factor == 1:
        return runs
    # A region of a pixel or two on the canvas can lose every vote at full size.
    lost = np.setdiff1d(np.arange(1, int(small.max()) + 1), runs.values)
    for label in lost:
        cell = tuple(
            slice(at * canvas.factor, (at + 1) * canvas.factor) for at in np.argwhere(small == label)[0]
        )
        labels[cell] = label if picture.valid is None else label * picture.valid[cell]
    runs = Runs.of(labels) if len(lost) else runs
    return replace(runs, values=keep_connected(runs))


def _memberships(features: Table, centres: Floats, owners: Indices, m: float) -> Assignment:
    """FCM memberships of the regions' centres, with each piece's own region raised to the lead."""
    _, costs, shares = assign(np.ascontiguousarray(features.T), centres, m, "all", costs=True)
    own = owners, np.arange(len(owners))
    earned, shares[own] = shares[own], 0
    shares[own] = np.maximum(earned, _LEAD * shares.max(axis=0))
    return Assignment((owners + 1).astype(np.uint16), costs, shares / shares.sum(axis=0))


def _notes(count: int, wanted: int | None, is_blank: bool) -> tuple[str, ...]:
    if wanted in (None, count):
        return ()
    cause = "the picture is all one colour" if is_blank else "the picture has too few pixels"
    if count > (wanted or 0):
        cause = "the left-out pixels cut the picture into separate parts"
    return (f"Found {count} region{'s' * (count > 1)}, not {wanted}: {cause}.",)


def _refuse_too_many(count: int) -> None:
    if count > MAX_REGIONS:
        raise AcsfcmError(
            f"The left-out pixels cut the picture into {count} separate parts, "
            f"and the limit is {MAX_REGIONS} regions. Use classes (-k) instead."
        )


def find_regions(picture: Image, settings: Settings) -> tuple[list[Labeller], Findings]:
    if (settings.sample_size or 0) > PIECES:
        raise UsageError(f"For regions, --sample-size is the number of pieces that vote: at most {PIECES}.")
    canvas, threads = make_canvas(picture, settings.threads), settings.threads
    is_blank = bool((canvas.lab == canvas.lab[:, :1, :1]).all())
    wanted = settings.regions if isinstance(settings.regions, int) else None
    fewest = 1 if is_blank else wanted or 1
    patches = patch_features(canvas.rgb, model_name(settings.deep_model), threads) if settings.deep else None
    pieces = find_pieces(canvas, patches, at_least=2 * fewest if fewest > 1 else 0)
    _refuse_too_many(len(pieces.graph) if not len(pieces.graph.ends) else 0)
    judges = Judges.fitted(settings.deep)
    up_to = np.inf if wanted or is_blank else threshold_for(judges, settings.detail or 1)
    voters = gather_voters(pieces.graph, judges.early, plan_of(settings), settings.seed, fewest, up_to)
    piece_map = pieces.painted(np.arange(len(voters.graph), dtype=np.int32), voters.graph)

    for _ in range(2):
        owners = group(voters, judges.late, fewest, up_to)
        _refuse_too_many(int(owners.max()) + 1)
        runs = _connected_runs(
            picture, canvas, pieces.painted((owners + 1).astype(np.uint16), voters.graph), threads
        )
        count = int(runs.values.max())
        if not wanted or count <= wanted or fewest == 1:
            break
        fewest = max(fewest - (count - wanted), 1)  # leave room for the islands
    _refuse_too_many(count)

    features = np.hstack(list(voters.features.values())).astype(np.float32)
    areas = voters.graph.areas[:, None]
    rows, columns = np.divmod(runs.starts[np.unique(runs.values, return_index=True)[1][-count:]], runs.width)
    centres = features[piece_map[rows // canvas.factor, columns // canvas.factor]].astype(
        np.float64
    )  # of islands
    sums = add_rows(np.hstack([areas, areas * features]), owners, int(owners.max()) + 1)
    centres[: len(sums)] = sums[:, 1:] / sums[:, :1]

    by_size = np.argsort(-np.bincount(runs.values, runs.lengths)[1:], kind="stable")
    rank = np.argsort(by_size)
    numbers: NDArray[Any] = np.append(0, rank + 1).astype(label_type(count))
    labels = numbers[runs.values].repeat(runs.lengths).reshape(picture.shape)
    m = settings.m or FUZZINESS
    of_pieces = _memberships(features, centres[by_size], rank[owners], m)
    names = [f"{kind} {axis + 1}" for kind, part in voters.features.items() for axis in range(part.shape[1])]
    findings = Findings(
        "regions", settings, centres[by_size], names, m, _notes(count, wanted, is_blank), voters.history
    )
    return [PieceLabeller(picture, labels, piece_map, canvas.factor, of_pieces, m)], findings
