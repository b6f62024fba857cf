import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio.enums import ColorInterp
from reading_samples import DISC, UTM, assert_windows_equal_crops, exif, kept, noise, page, with_gdal

from acsfcm import AcsfcmError
from acsfcm.io.names import side_files

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

TILES = {"tiled": True, "blockxsize": 16, "blockysize": 16}
WORLD_FILE = "10\n0\n0\n-10\n500005\n3999995\n"
ALPHA = (DISC * 255).astype(np.uint8)


def masked(internal, **options):
    def write(path):
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
            with_gdal(
                path, noise() // 128 * 200, lambda dataset: dataset.write_mask(DISC), **TILES, **options
            )

    return write


def with_roles(samples, *roles, **options):
    def name_them(dataset):
        dataset.colorinterp = [ColorInterp[role] for role in roles]

    return lambda path: with_gdal(path, samples, name_them, photometric="minisblack", **options)


def holed(dtype, nodata, bands=1, **options):
    samples = np.where(DISC[..., None], noise((37, 53, bands), top=99), np.array(nodata, dtype)).astype(dtype)
    return lambda path: with_gdal(path, samples, nodata=nodata, **TILES, **options)


def nodata_beside(path):
    with_gdal(path, np.where(DISC, 5, -1).astype("i2"))
    band = '<PAMRasterBand band="1"><NoDataValue>-1</NoDataValue></PAMRasterBand>'
    path.with_suffix(".tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")


FILES = {
    "internal mask": masked(True),
    "side-file mask": masked(False),
    "a mask overrules no-data": masked(False, nodata=0),
    "LERC": holed("f4", np.nan, compress="lerc"),
    "LERC, three bands": holed("f4", np.nan, 3, compress="lerc_zstd"),
    "LERC with alpha": lambda path: with_gdal(path, np.dstack([noise(), ALPHA]), compress="lerc", **TILES),
    "sparse": holed("i2", -9999, 2, sparse_ok=True),
    "sparse, lowest float": holed("f4", float(np.finfo("f4").min), sparse_ok=True, interleave="band"),
    "sparse, NaN": holed("f8", np.nan, sparse_ok=True, compress="deflate"),
    "alpha by its role": with_roles(np.dstack([noise(), ALPHA]), "red", "green", "blue", "alpha"),
    "grey and alpha": with_roles(np.dstack([noise((37, 53), "u2"), ALPHA]), "gray", "alpha", alpha="YES"),
    "no-data in a side file": nodata_beside,
    "a no-data colour": lambda path: with_gdal(
        path, noise() * DISC[..., None], lambda dataset: dataset.update_tags(NODATA_VALUES="0 0 0")
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_pixels_and_holes_agree_with_gdal(tmp_path, kind):
    path = tmp_path / "a map #1?!.tif"
    FILES[kind](path)
    picture = page(path)
    with rasterio.open(path) as dataset:
        assert np.array_equal(kept(picture), dataset.dataset_mask() > 0)
        expected = np.moveaxis(dataset.read(), 0, 2)[..., : picture.bands]
    assert np.array_equal(picture.valid, DISC)
    assert np.array_equal(picture.pixels[DISC], expected[DISC])
    assert_windows_equal_crops(path)


def test_bands_keep_their_names_through_a_change_of_order(tmp_path):
    with_roles(noise(), "blue", "green", "red")(tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif", "r+") as dataset:
        dataset.descriptions = ("B2", "B3", "B4")
    picture = page(tmp_path / "a.tif")
    assert (picture.is_color, picture.band_names) == (True, ("B4", "B3", "B2"))
    assert np.array_equal(picture.pixels, noise()[..., ::-1])


@pytest.mark.parametrize(
    ("image", "world"),
    [("a.tif", "a.tfw"), ("a.png", "a.pgw"), ("a.JPG", "a.JGW"), ("a.png", "a.wld"), ("a.bmp", "a.bmpw")],
)
def test_a_world_file_places_the_rows_as_stored(tmp_path, image, world):
    Image.fromarray(noise()).save(tmp_path / image, exif=exif(6))
    (tmp_path / world).write_text(WORLD_FILE)
    picture = page(tmp_path / image)
    assert (picture.shape, picture.georeference[:2]) == ((37, 53), (UTM["transform"], None))
    assert side_files(tmp_path / image)[0].samefile(tmp_path / world)


@pytest.mark.parametrize("options", [{"driver": "PNG"}, {"profile": "BASELINE"}])
def test_a_place_in_aux_xml(tmp_path, options):
    place = page(with_gdal(tmp_path / "a.map", noise(), **options)).georeference
    assert (place.transform, rasterio.CRS.from_wkt(place.crs)) == (UTM["transform"], UTM["crs"])


@pytest.mark.parametrize("content", ["<PAMDataset></PAMDataset>", "not XML"])
def test_a_side_file_without_a_place_changes_nothing(tmp_path, capfd, content):
    Image.fromarray(noise()).save(tmp_path / "a.png", exif=exif(6))
    (tmp_path / "a.png.aux.xml").write_text(content)
    picture = page(tmp_path / "a.png")
    assert (picture.shape, picture.georeference, capfd.readouterr().err) == ((53, 37), None, "")


def test_another_images_side_mask_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif.msk", ALPHA.T)
    with pytest.raises(AcsfcmError, match=r"a\.tif\.msk .*another size"):
        page(with_gdal(tmp_path / "a.tif", noise()))


@pytest.mark.parametrize("compress", ["deflate", "lerc"])
def test_gdal_opens_no_file_that_a_side_file_points_to(tmp_path, caplog, compress):
    path = with_gdal(tmp_path / "a.tif", noise(), compress=compress)
    other = with_gdal(tmp_path / "other.tif", noise())
    with_gdal(tmp_path / "a.tif.ovr", noise())
    pointer = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{other}</MDI></Metadata>'
    (tmp_path / "a.tif.aux.xml").write_text(f"<PAMDataset>{pointer}</PAMDataset>")
    for _ in range(2):
        with caplog.at_level("DEBUG"), rasterio.Env(CPL_DEBUG=True):
            page(path)
        opened = {
            message.split("(")[1].split(",")[0] for message in caplog.messages if "GDALOpen(" in message
        }
        assert opened == {str(path)}
        (tmp_path / "a.tif.ovr").unlink(missing_ok=True)
