import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from reading_samples import assert_windows_equal_crops, difference, noise, page

from acsfcm.core.errors import AcsfcmError, UsageError
from acsfcm.io.images.read import read_image

PINK = (200, 100, 150)
# 32×32 pixels of PINK as YCbCr 4:2:2, from OpenJPEG's opj_compress.
SUBSAMPLED_PINK = bytes.fromhex(
    "ff4fff51002f000000000020000000200000000000000000000000200000002000000000000000000003070101070201"
    "070201ff52000c00000001000004040001ff5c00044040ff640005000178ff90000a0000000000410001ff93c0f84814"
    "005cafff7fecdfc1f20714005caffe68efc7d43614005caffe663e89cc000000000061212ff865b00000000309097fffd9"
)
SCALE = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}


@pytest.fixture
def write(tmp_path):
    def write(samples, name="image.tif", **options):
        tifffile.imwrite(tmp_path / name, samples, **options)
        return tmp_path / name

    return write


def ome_xml(images, uuid):
    """Each image, of two channels and three slices, is a list of (file, page, channel, slice)."""
    described = "".join(
        '<Image><Pixels DimensionOrder="XYCZT" Type="uint8" '
        'SizeX="53" SizeY="37" SizeC="2" SizeZ="3" SizeT="1">'
        '<Channel Name="DAPI" SamplesPerPixel="1"/><Channel Name="GFP" SamplesPerPixel="1"/>'
        + "".join(
            f'<TiffData FirstC="{c}" FirstZ="{z}" IFD="{page}" PlaneCount="1">'
            f'<UUID FileName="{file}.ome.tif">urn:uuid:{file}</UUID></TiffData>'
            for file, page, c, z in planes
        )
        + "</Pixels></Image>"
        for planes in images
    )
    return f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" {uuid}>{described}</OME>'


@pytest.mark.parametrize("identity", ["UUID", "name", "companion"])
@pytest.mark.parametrize(
    ("images", "names", "depth"),
    [
        ([[(file, n, n % 2, n // 2) for n in range(6)] for file in range(2)], ("DAPI", "GFP"), 3),
        ([[(c, z, c, z) for c in range(2) for z in range(3)]], ("GFP",), 3),
        ([[(z, c, c, z) for c in range(2) for z in range(3)]], ("DAPI", "GFP"), 1),
    ],
    ids=["a file a position", "a file a channel", "a file a slice"],
)
def test_a_file_of_an_ome_set_gives_its_own_planes(write, tmp_path, identity, images, names, depth):
    planes = noise((3, depth, len(names), 37, 53))
    (tmp_path / "set.companion.ome").write_text(ome_xml(images, ""))
    for file in range(3):
        uuid = "" if identity == "name" else f'UUID="urn:uuid:{file}"'
        pointer = f'<OME xmlns="x" {uuid}><BinaryOnly MetadataFile="set.companion.ome"/></OME>'
        xml = pointer if identity == "companion" else ome_xml(images, uuid)
        write(
            planes[file],
            f"{file}.ome.tif",
            description=xml,
            photometric="minisblack",
            ome=False,
            metadata=None,
        )
    image = read_image(tmp_path / "1.ome.tif")
    assert (image.band_names, image.depth) == (names, depth)
    assert np.array_equal([one.pixels for one in image.pages], np.moveaxis(planes[1], 1, 3))
    assert "own planes" in image.notes[0]


@pytest.mark.parametrize("stream", ["YCbCr", "subsampled", "RGB with a transform"])
def test_aperios_ycbcr_is_converted_once(write, stream):
    pink = Image.new("RGB", (32, 32), PINK)
    is_rgb = stream.startswith("RGB")
    samples = np.asarray(pink if is_rgb else pink.convert("YCbCr"))
    tile = imagecodecs.jpeg2k_encode(samples, codecformat="j2k", mct=is_rgb, reversible=True)
    path = write(
        iter([SUBSAMPLED_PINK if stream == "subsampled" else tile] * 4),
        **{"shape": (37, 53, 3), "dtype": "u1", "tile": (32, 32), "compression": 33003, "metadata": None},
        description="Aperio Image Library v10\n53x37 J2K/YUV16 Q=70|AppMag = 20|MPP = 0.4990",
    )
    assert difference(page(path).pixels[20, 40], PINK) <= 2
    assert page(path).spacing == ((0.499, 0.499), "um")
    assert_windows_equal_crops(path)


@pytest.mark.parametrize(
    ("options", "is_mentioned"),
    [
        ({"imagej": True, "colormap": np.uint16([np.arange(256)[::-1] * 257] * 3)}, False),
        ({"imagej": True, "colormap": noise((3, 256), "u2")}, True),
        ({"ome": True, "colormap": np.uint16(np.outer([0, 257, 0], np.arange(256)))}, False),
        ({"description": "ImageJ=1.54f\n", "photometric": "miniswhite", "metadata": None}, False),
    ],
)
def test_a_display_table_changes_no_intensity(write, options, is_mentioned):
    path = write(noise((37, 53)), **options)
    assert np.array_equal(page(path).pixels, noise((37, 53, 1)))
    assert bool(page(path).notes) == is_mentioned
    assert_windows_equal_crops(path)


@pytest.mark.parametrize("options", [{}, {"metadata": None}])
@pytest.mark.parametrize("shape", [(37, 53, 3), (5, 37, 53, 1)])
@pytest.mark.parametrize("comes_first", [True, False])
def test_an_unmarked_preview_is_passed_over(write, options, shape, comes_first):
    for samples in (noise((19, 27, 3)), noise(shape).squeeze())[:: 1 if comes_first else -1]:
        path = write(samples, append=True, **options)
    assert np.array_equal(read_image(path).pixels, noise(shape))
    assert read_image(path).notes


def test_a_picture_that_lies_below_its_preview(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(noise((8, 9, 3)), subifds=1, metadata=None)
        tiff.write(noise(), metadata=None)
    assert np.array_equal(page(tmp_path / "a.tif").pixels, noise())


@pytest.mark.parametrize("shape", [(60, 70, 40), (48, 64, 40), (300, 50, 25), (30, 30, 50), (2, 60, 70, 20)])
def test_many_bands_last_need_the_users_word(write, shape):
    path = write(noise(shape))
    with pytest.raises(AcsfcmError, match=r"--channel-axis -1 .* --channel-axis none"):
        read_image(path)
    assert np.array_equal(read_image(path, channel_axis=-1).pixels, noise(shape))
    assert np.array_equal(
        read_image(path, channel_axis="none").pixels, noise(shape).reshape(-1, *shape[-2:], 1)
    )


@pytest.mark.parametrize(
    "shape", [(40, 60, 70), (200, 30, 30), (100, 40, 30), (30, 30, 30), (200, 48, 32), (32, 37, 30)]
)
def test_an_ordinary_stack_needs_none(write, shape):
    assert read_image(write(noise(shape))).shape == shape


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [{}, {"metadata": None}])
@pytest.mark.parametrize("count", [3, 4, 6])
def test_leading_planes_can_be_bands_or_pages(write, count, options):
    samples = noise((count, 37, 53), "u2")
    path = write(samples, **options)
    assert np.array_equal(read_image(path, channel_axis="none").pixels[..., 0], samples)
    assert np.array_equal(page(path, channel_axis=0, alpha="band").pixels, np.moveaxis(samples, 0, 2))
    assert_windows_equal_crops(path, channel_axis=0, alpha="band")
    with pytest.raises(UsageError, match="channel-axis 3"):
        read_image(path, channel_axis=3)


def test_a_photo_among_stacks_stays_a_photo(write):
    assert page(write(noise()), channel_axis="none").is_color


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({"ome": True, "metadata": SCALE}, ((0.5, 0.25), "um")),
        ({"ome": True, "metadata": SCALE | {"PhysicalSizeXUnit": "nm"}}, ((500, 0.25), "nm")),
        ({"ome": True, "metadata": SCALE, "extratags": [(274, 3, 1, 6, True)]}, ((0.25, 0.5), "um")),
        ({"ome": True, "metadata": dict.fromkeys(SCALE, 352.7778)}, None),
        ({"ome": True}, None),
        ({"ome": True, "metadata": SCALE | {"TimeIncrement": "n/a"}}, ((0.5, 0.25), "um")),
        ({"imagej": True, "metadata": {"unit": "um", "spacing": "n/a", "finterval": "NaN"}}, ((1, 1), "um")),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "micron"}}, ((0.5, 0.25), "um")),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": r"\u00B5m"}}, ((0.5, 0.25), "um")),
        ({"imagej": True, "resolution": (254, 254), "metadata": {"unit": "inch"}}, ((0.1, 0.1), "mm")),
        ({"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}, None),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "pixel"}}, None),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
    ],
)
def test_pixel_size(write, options, spacing):
    assert page(write(noise((37, 53)), **options)).spacing == spacing


@pytest.mark.parametrize(("flavour", "axes"), [("imagej", "TZCYX"), ("ome", "TZCYX"), ("ome", "ZCTYX")])
def test_time_points_are_separate_volumes(write, flavour, axes):
    samples = noise((2, 5, 3, 37, 53))
    stated = {
        "imagej": {"unit": "um", "spacing": 2, "finterval": 1.5, "Labels": ["a", "b", "c"] * 10},
        "ome": SCALE | {"PhysicalSizeZ": 2, "TimeIncrement": 1.5, "Channel": {"Name": ["a", "b", "c"]}},
    }[flavour]
    stored = samples.transpose(["TZCYX".index(axis) for axis in axes])
    image = read_image(write(stored, resolution=(4, 2), metadata=stated | {"axes": axes}, **{flavour: True}))
    assert (image.spacing, image.frame_seconds) == (((2, 0.5, 0.25), "um"), 1.5)
    assert image.band_names == ("a", "b", "c")
    assert np.array_equal([volume.pixels for volume in image.volumes], np.moveaxis(samples, 2, 4))


def test_the_distance_between_slices_is_not_guessed(write):
    path = write(noise((5, 37, 53)), ome=True, metadata=SCALE | {"axes": "ZYX"})
    image = read_image(path)
    assert (image.depth, image.spacing, image.file_spacing) == (5, None, ((0.5, 0.25), "um"))
    assert "--pixel-size" in image.notes[0]
    with pytest.raises(UsageError, match="x, y and z"):
        read_image(path, pixel_size="1um")


@pytest.mark.parametrize(("axes", "depth", "steps"), [("QYX", 5, (3, 2, 1)), ("TYX", 1, (2, 1))])
def test_three_sizes_make_a_volume_of_pages_but_not_of_time(write, axes, depth, steps):
    image = read_image(write(noise((5, 37, 53)), metadata={"axes": axes}), pixel_size="1,2,3mm")
    assert (image.depth, image.spacing.steps) == (depth, steps)


@pytest.mark.parametrize(
    ("text", "spacing"),
    [
        ("0.5um", ((0.5, 0.5), "um")),
        (" .5 µm", ((0.5, 0.5), "um")),
        ("5e-1 Microns", ((0.5, 0.5), "um")),
        ("1x2cm", ((2, 1), "cm")),
        ("0.5um, 250nm", ((0.25, 0.5), "um")),
        ("10ft", ((3.048, 3.048), "m")),
    ],
)
def test_a_typed_pixel_size(text, spacing):
    assert page(noise(), pixel_size=text).spacing == spacing


@pytest.mark.parametrize("text", ["0.5", 0.5, "um", "0um", "-1um", "1,5um", "1,2,3,4um", "1px", "1e999m", ""])
def test_a_pixel_size_that_is_not_clear_is_refused(text):
    with pytest.raises(UsageError, match="pixel-size"):
        read_image(noise(), pixel_size=text)


@pytest.mark.parametrize(
    "options", [{"ome": True, "metadata": {"SignificantBits": 12}}, {"extratags": [(281, 3, 1, 4095, True)]}]
)
@pytest.mark.parametrize(("top", "white"), [(900, 4095), (9000, None)])
def test_declared_bits_fix_white_unless_the_values_belie_them(write, options, top, white):
    path = write(noise((37, 53), "u2", top), **options)
    assert page(path).white == white
    assert page(path, white=16383).white == (white or 16383)
    assert_windows_equal_crops(path)
