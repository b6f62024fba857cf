"""Regions on BSDS500 `val`: python benchmarks/regions.py DATA [--quality] [--speed] [--peers].

--peers adds the slow classical methods to the table of quality. --speed needs the `training` extra.
"""

import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import bsds
import numpy as np
from classical import PEERS, felzenszwalb_at_working_size, kmeans
from photos import enlarged, landscapes
from PIL import Image
from timing import print_table, run_python, side_by_side

import acsfcm
from acsfcm.core.settings import DEFAULT_MODEL
from acsfcm.engine.fit import Plan
from acsfcm.methods.regions.borders import fitted_classifiers
from acsfcm.methods.regions.hierarchy import LATE_PACE, THRESHOLD, gather_voters
from acsfcm.methods.regions.superpixels import merge
from acsfcm.networks.backbone import PATCH_SIDE
from acsfcm.networks.pretrained import DINOV2


def scores(pairs):
    """Of (labels, people's labels) pairs. Covering is pooled over people; the others are means over pairs."""
    results = [acsfcm.evaluate(labels, list(truths), as_stored=True) for labels, truths in pairs]
    covering = np.average([each.covering for each in results], weights=[len(truths) for _, truths in pairs])
    means = [np.mean([getattr(each, name) for each in results]) for name in ("pri", "vi", "boundary_f")]
    return [f"{score:.3f}" for score in (covering, *means)]


def without_votes(analysis):
    """The classifier that knows nothing of the votes merges to the end, with the same threshold."""
    superpixels, early = analysis.work.superpixels(deep=False), fitted_classifiers(deep=False).early
    voters = gather_voters(superpixels.graph, early, Plan(), seed=0)
    unvoted = replace(voters.graph, columns=superpixels.graph.columns)
    graph, _ = merge(unvoted, early, 1, LATE_PACE, THRESHOLD)
    return superpixels.painted(np.arange(1, len(graph) + 1), graph)


def quality(data, with_peers):
    cases = [bsds.load(path) for path in bsds.photo_paths(data, "val")]
    methods = {
        "acsfcm `--deep`": lambda photo: acsfcm.segment(photo, deep=True).labels,
        "acsfcm": lambda photo: acsfcm.segment(photo).labels,
        "acsfcm, votes without the cuckoo search": lambda photo: acsfcm.segment(photo, search="none").labels,
        "acsfcm, no votes": lambda photo: without_votes(acsfcm.analyze(photo)),
    }
    if with_peers:
        four_classes = {"acsfcm `-k 4`": lambda photo: acsfcm.segment(photo, classes=4).labels}
        methods |= PEERS | four_classes | {"k-means, k = 4": kmeans}
    # A different person's turn for each photo, so that the row has the same weight of photos as the others.
    turns = [(truths, index % len(truths)) for index, (_, truths) in enumerate(cases)]
    people = [(truths[turn], np.delete(truths, turn, axis=0)) for truths, turn in turns]
    rows = [("One person, against the others", *scores(people))]
    for name, method in methods.items():
        rows.append((name, *scores([(method(photo), truths) for photo, truths in cases])))
    print_table(["Method", "Covering", "PRI", "VI", "Boundary F"], rows)
    alike = [
        acsfcm.evaluate(acsfcm.segment(large).labels[4::9, 4::9], acsfcm.segment(photo).labels).covering
        for photo, large in ((photo, enlarged(photo, (9 * 481, 9 * 321))) for photo in landscapes(data, 10))
    ]
    print("Covering of a photo's regions by those of its 12.5 MP enlargement:")
    print(f"median {np.median(alike):.2f}, lowest {min(alike):.2f}\n")


def pytorch_forward_pass():
    """DINOv2-small on the 23×35 patches that we give it at 481×321, with PyTorch's usual threads."""
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(DEFAULT_MODEL, revision=DINOV2.revision).eval()
    batch = torch.randn(1, 3, 23 * PATCH_SIDE, 35 * PATCH_SIDE)
    return torch.inference_mode()(lambda _: model(batch))


def compared(job, peer_name, ours, peer, inputs):
    """A row of the table of times, which are for one input."""
    contenders = {run: lambda run=run: [run(each) for each in inputs] for run in (ours, peer)}
    our_time, peer_time = (1000 * total / len(inputs) for total in side_by_side(contenders).values())
    return job, f"{our_time:.1f} ms", peer_name, f"{peer_time:.1f} ms", f"{our_time / peer_time:.2f}"


def command_row(photo):
    with tempfile.TemporaryDirectory() as folder:
        Image.fromarray(photo).save(path := Path(folder) / "photo.jpg", quality=92)

        def command(*options):
            return lambda output: run_python("-m", "acsfcm", "segment", path, "-o", output, *options)

        return compared("The `--deep` command", "The plain command", command("--deep"), command(), [folder])


def speed(data):
    small = landscapes(data, 4)
    large = [enlarged(photo, 12) for photo in small]
    peer = "felzenszwalb at our working size"
    rows = [
        compared("Regions, 481×321", peer, acsfcm.segment, felzenszwalb_at_working_size, small),
        compared("Regions, 12 MP", peer, acsfcm.segment, felzenszwalb_at_working_size, large),
    ]
    analyses = [(photo, acsfcm.analyze(photo)) for photo in small]
    for count in (8, 300):
        rows.append(
            compared(
                f"A further cut into {count}, 481×321",
                "A whole `segment`",
                lambda both, count=count: both[1].segment(regions=count),
                lambda both, count=count: acsfcm.segment(both[0], regions=count),
                analyses,
            )
        )
    rows.append(command_row(small[0]))
    deep = partial(acsfcm.segment, deep=True)
    rows.append(
        compared("`deep=True`, 481×321", "PyTorch's forward pass", deep, pytorch_forward_pass(), small)
    )
    print_table(["Job", "Ours", "Beside", "Its time", "Ours over its"], rows)


if __name__ == "__main__":
    halves = {"--quality", "--speed"} & set(sys.argv) or {"--quality", "--speed"}
    if "--quality" in halves:
        quality(sys.argv[1], with_peers="--peers" in sys.argv)
    if "--speed" in halves:
        speed(sys.argv[1])
