"""Uneven light and bias fields, beside N4 with Atropos and Sauvola's threshold: python shading.py DATA.

The method was tuned on fields and pages from seeds below 100, and on every other picture of each set.
"""

import sys
import tempfile
import time
from pathlib import Path

import nibabel
import numpy as np
import skimage.data
from photos import enlarged
from skimage.filters import threshold_sauvola
from small_sets import pairs
from timing import peak_megabytes, print_table, run_python, side_by_side
from uneven_light import drawn_page, noisy_volume, vignetted

import acsfcm

PEER = """
import sys, ants, SimpleITK as sitk
scan, head, out = sys.argv[1:]
image, mask = sitk.ReadImage(scan, sitk.sitkFloat32), sitk.ReadImage(head, sitk.sitkUInt8)
n4 = sitk.N4BiasFieldCorrectionImageFilter()
n4.SetMaximumNumberOfIterations([50, 50])
n4.Execute(sitk.Shrink(image, [4] * 3), sitk.Shrink(mask, [4] * 3))
evened = sitk.GetArrayFromImage(image / sitk.Exp(n4.GetLogBiasFieldAsImage(image))).T
head = ants.image_read(head)
image = head.new_image_like(evened.astype("f4"))
found = ants.atropos(a=image, x=head, i="Kmeans[3]", m="[0.2,1x1x1]", c="[5,0]")
ants.image_write(found["segmentation"], out)
"""


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


def volumes(data, folder):
    scan, head, theirs = (folder / f"{name}.nii.gz" for name in ("scan", "head", "theirs"))
    plain = ["-m", "acsfcm", "segment", scan, "-k", "3", "--smooth", "auto", "--mask", head, "-o", folder]
    commands = {
        "`-k 3 --smooth auto --shading`": ([*plain, "--shading"], folder / "scan_mask.nii.gz"),
        "The same without `--shading`": (plain, folder / "scan_mask.nii.gz"),
        "N4 (two levels, shrunk by 4), then Atropos": (["-c", PEER, scan, head, theirs], theirs),
    }
    found = {name: [] for name in commands}
    for seed in range(200, 206):
        volume, truth, affine = noisy_volume(data, seed)
        nibabel.save(nibabel.Nifti1Image(volume.round().astype(np.int16), affine), scan)
        nibabel.save(nibabel.Nifti1Image((truth > 0).astype(np.uint8), affine), head)
        for name, (arguments, mask) in commands.items():
            started = time.perf_counter()
            run_python(*arguments)
            seconds, labels = time.perf_counter() - started, np.asarray(nibabel.load(mask).dataobj)
            overlaps = np.array([iou(labels == tissue, truth == tissue) for tissue in (2, 3)])
            found[name].append([*(2 * overlaps / (1 + overlaps)), seconds])
    rows = []
    for name, runs in found.items():
        grey, white, seconds = np.transpose(runs)
        dice = [f"{tissue.mean():.3f} ({tissue.min():.3f})" for tissue in (grey, white)]
        rows.append(
            (name, *dice, f"{np.median(seconds):.2f} s", f"{peak_megabytes(*commands[name][0]):.0f} MB")
        )
    print_table(["Method", "Dice, grey matter (worst)", "White matter (worst)", "Command", "Peak"], rows)


def mean_iou(cases, is_masked, **options):
    def score(image, truth):
        result = acsfcm.segment(image, mask=truth > 0 if is_masked else None, **options)
        return acsfcm.evaluate(result, truth, ignore=0 if is_masked else None).mean_iou

    return f"{np.mean([score(*case) for case in cases]):.3f}"


def pictures(data):
    rng, sets = np.random.default_rng(100), {}
    for kind in ("fluorescent", "stained"):
        even = [(image, truth > 0) for image, truth in pairs(data, f"nuclei/{kind}")]
        sets[f"{kind} nuclei"] = even, 2
        sets[f"{kind} nuclei, under a vignette"] = (
            [(vignetted(image, rng), truth) for image, truth in even],
            2,
        )
    sets |= {
        name: (pairs(data, name), k)
        for name, k in (("cells-1", 3), ("cells-2", 3), ("plants", 2), ("brain", 3))
    }
    rows = [
        (name, *(mean_iou(cases, name == "brain", classes=k, shading=on) for on in (False, True)))
        for name, (cases, k) in sets.items()
    ]
    print_table(["Mean IoU", "`-k`", "With `--shading`"], rows)


def pages():
    drawn, photo = [drawn_page(np.random.default_rng(seed)) for seed in range(100, 120)], skimage.data.page()
    methods = {
        "`-k 2 --shading`": lambda page: acsfcm.segment(page, classes=2, shading=True).labels == 1,
        "`-k 2`": lambda page: acsfcm.segment(page, classes=2).labels == 1,
        "Sauvola, window 25": lambda page: page < threshold_sauvola(page, 25),
    }
    rows, reference = [], methods["Sauvola, window 25"](photo)
    for name, find in methods.items():
        scores = [iou(find(page), ink) for page, ink in drawn]
        rows.append(
            (name, f"{np.mean(scores):.3f} ({min(scores):.3f})", f"{iou(find(photo), reference):.3f}")
        )
    print_table(["Method", "IoU of the ink on 20 drawn pages (worst)", "IoU with Sauvola on `page`"], rows)


def speed(data):
    photo = vignetted(enlarged(pairs(data, "nuclei/stained")[0][0][..., :3], 12), np.random.default_rng(0))
    assert (acsfcm.segment(photo, classes=5, shading=True).findings.evened.pixels != photo).any(), "no field"
    seconds = side_by_side(
        {on: lambda on=on: acsfcm.segment(photo, classes=5, shading=on) for on in (False, True)}, 9
    )
    cells = [f"{1000 * time:.0f} ms" for time in seconds.values()]
    print_table(
        ["`-k 5` at 12 MP", "With `--shading`", "Ratio"], [(*cells, f"{seconds[True] / seconds[False]:.2f}×")]
    )


if __name__ == "__main__":
    pictures(sys.argv[1])
    pages()
    speed(sys.argv[1])
    with tempfile.TemporaryDirectory() as name:
        volumes(sys.argv[1], Path(name))
