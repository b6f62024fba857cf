"""Time every feature through Python and the command line: python benchmarks/everything.py DATA [PATTERN].

Each row has its peer, or bare decoding and encoding, timed in the same run. PATTERN picks rows by name.
"""

import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from peer_script import faiss_labels
from photos import enlarged, landscapes
from PIL import Image
from skimage.metrics import variation_of_information
from sklearn.cluster import KMeans
from sklearn.metrics import rand_score
from timing import peak_megabytes, print_table, side_by_side

import acsfcm
from acsfcm.core.output_table import OUTPUTS
from acsfcm.core.settings import flag

SIZES = (0.15, 1.2, 12)
K5 = {"classes": 5}
OPTIONS = [
    *({**K5, "color": space} for space in ("lab", "ab", "hsv", "gray")),
    *(
        {**K5, name: value}
        for name, value in (
            ("spatial", 0.5),
            ("smooth", "auto"),
            ("texture", 1),
            ("distance", "adaptive"),
            ("m", 1.5),
        )
    ),
    *({"classes": k} for k in (2, 10, 16, 64, "auto")),
    {**K5, "shading": True},
    {"classes": 2, "objects": 2},
    {"regions": "auto"},
    {"regions": 500},
    {"deep": True},
    {"subject": True},
    {"subject": True, "deep": False},
]
INPUTS = {
    "8-bit grey": lambda photo: photo[..., 1].copy(),
    "16-bit RGB": lambda photo: photo * np.uint16(257),
    "float32 RGB": lambda photo: photo / np.float32(255),
    "8 bands, 16-bit": lambda photo: np.dstack([photo, photo[::-1], photo[:, ::-1, :2]]) * np.uint16(16),
}


def flags(options):
    words = []
    for name, value in options.items():
        words += (
            [flag(name)]
            if value is True
            else [f"--no-{name}"]
            if value is False
            else [flag(name), str(value)]
        )
    return words


def finished(photo, **options):
    """Objects and a subject's alpha are worked out when they are asked for."""
    result = acsfcm.segment(photo, **options)
    return result.alpha if options.get("subject") else result.objects


def codec(photo_file, folder):
    """Decode a JPEG, and encode a JPEG and a palette PNG of its size."""
    photo = Image.open(photo_file)
    photo.save(folder / "bare.jpg", quality=88)
    photo.getchannel(0).point(lambda value: value // 52).convert("P").save(
        folder / "bare.png", compress_level=1
    )


def cases(photo, folder):
    """Name, Python call, command's arguments, peer's name and peer."""
    file, out = folder / "photos" / "photo.jpg", ["-o", folder / "out", "--overwrite"]
    file.parent.mkdir()
    Image.fromarray(photo).save(file, quality=92)
    bare = "codecs", partial(codec, file, folder)
    for options in OPTIONS:
        k = options.get("classes")
        peer = bare if k is None else ("faiss", partial(faiss_labels, photo, 5 if k == "auto" else k))
        yield (
            f"`{' '.join(flags(options))}`",
            partial(finished, photo, **options),
            ["segment", file, *flags(options), *out],
            *peer,
        )
    for name, convert in INPUTS.items():
        array = convert(photo)
        layout = (
            {"photometric": "rgb"}
            if "RGB" in name
            else {"photometric": "minisblack", "planarconfig": "contig"}
        )
        tifffile.imwrite(folder / "input.tif", array, **layout)
        yield (
            f"`-k 5`, {name}",
            partial(acsfcm.segment, array, **K5),
            ["segment", folder / "input.tif", "-k", "5", *out],
            "faiss",
            partial(faiss_labels, array),
        )
    result = acsfcm.segment(photo, **K5)
    marks = np.ma.masked_all(photo.shape[:2], np.uint8)
    for row in (len(photo) // 3, 2 * len(photo) // 3):
        marks[row : row + 4] = result.labels[row : row + 4]
    Image.fromarray(marks.filled(0)).save(folder / "marks.png")
    yield (
        "`--examples`, two strokes",
        partial(acsfcm.segment, photo, examples=marks),
        ["segment", file, "--examples", folder / "marks.png", "--unmarked", "0", *out],
        "faiss",
        partial(faiss_labels, photo),
    )
    for kind in (name for name, output in OUTPUTS.items() if not output.obstacle(result.findings.settings)):
        save = partial(result.save, folder / kind, kind, name="photo")
        yield f"`--save {kind}`", save, ["segment", file, "-k", "5", "--save", kind, *out], *bare
    masks = [acsfcm.segment(photo, regions=count) for count in (10, 20)]
    paths = [mask.save(folder / f"mask{index}", "mask")[0] for index, mask in enumerate(masks)]
    one, other = (mask.labels for mask in masks)
    peer = (
        "scikit-learn, scikit-image",
        lambda: (rand_score(one.ravel(), other.ravel()), variation_of_information(one, other)),
    )
    yield "`evaluate`, all scores", lambda: acsfcm.evaluate(one, other).to_json(), ["evaluate", *paths], *peer
    for copy in range(7):
        file.with_name(f"{copy}.jpg").write_bytes(file.read_bytes())
    yield (
        "`batch -k 5`, 8 photos",
        None,
        ["batch", file.parent, "-k", "5", "-o", folder / "batch"],
        "codecs",
        lambda: [bare[1]() for _ in range(8)],
    )
    table = photo.reshape(-1, 3).astype(np.float32)
    yield (
        "`ACSFCM(5).fit`, a row a pixel",
        lambda: acsfcm.ACSFCM(5).fit(table),
        None,
        "`KMeans`",
        lambda: KMeans(5, random_state=0).fit(table),
    )


def measure(call, arguments, peer, rounds):
    seconds = side_by_side({"ours": call or (lambda: None), "peer": peer}, rounds)
    cells = [f"{1000 * seconds['ours']:,.1f}" if call else "", f"{1000 * seconds['peer']:,.0f}"]
    if not arguments:
        return [*cells, "", ""]
    started = time.perf_counter()
    peak = peak_megabytes("-m", "acsfcm", *arguments)
    return [*cells, f"{time.perf_counter() - started:.2f}", f"{peak:.0f}"]


def main(data, pattern="", split="val"):
    small, rows = landscapes(data, 7, split)[3], {}
    for megapixels in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            for name, call, arguments, peer_name, peer in cases(
                small if megapixels < 1 else enlarged(small, megapixels), Path(folder)
            ):
                if re.search(pattern, name):
                    rows.setdefault((name, peer_name), []).append(
                        measure(call, arguments, peer, 1 if megapixels > 2 else 5)
                    )
    table = [
        (name, peer, *(" / ".join(sizes).strip(" /") for sizes in zip(*cells, strict=True)))
        for (name, peer), cells in rows.items()
    ]
    print(f"Each cell: {' / '.join(map(str, SIZES))} megapixels\n")
    print_table(["Feature", "Peer", "Python, ms", "Peer, ms", "Command, s", "Its peak, MB"], table)


if __name__ == "__main__":
    main(*sys.argv[1:])
