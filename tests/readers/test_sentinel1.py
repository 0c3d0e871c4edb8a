import re
import shutil
from datetime import timedelta

import cv2
import numpy as np
import pytest
import rasterio.shutil

import fakes
import sarship
from sarship.core.errors import SarshipError
from sarship.core.xml_document import Document
from sarship.geo.geodesy import WGS84
from sarship.readers.opening import inspect_scene, open_scene
from sarship.readers.sentinel1.calibration import ThermalNoise, read_gains
from sarship.readers.sentinel1.geocoding import GrdGeoreference
from sarship.readers.sentinel1.product import Product
from sarship.sources.archive import Archive

SHIPS = {"VH": [(100, 80), (400, 300)], "VV": [(100, 80), (400, 300), (250, 200)]}


@pytest.fixture
def safe(tmp_path):
    power = {pol: fakes.simulate_sea_with_ships((400, 500), ships) for pol, ships in SHIPS.items()}
    return fakes.write_safe(
        tmp_path, {pol: fakes.convert_to_digital_numbers(p) for pol, p in power.items()}
    )


@pytest.mark.parametrize("name", ["6FF8.SAFE", "5371.SAFE", "4B8B.SAFE", "BB15", "6D00.zip"])
def test_real_geolocation_grids_are_reproduced(real_data, name):
    product = Product(Archive(next(real_data.glob(f"sentinel1/*{name}")), name))
    annotation = product.read_xml(product.measurements[0].annotation)
    tags = ("pixel", "line", "height", "longitude", "latitude")
    nodes = annotation.find_all(".//geolocationGridPoint")
    x, y, height, lon, lat = np.array([[node.get_number(tag) for tag in tags] for node in nodes]).T
    errors_m = WGS84.inv(
        lon, lat, *GrdGeoreference(annotation).convert_to_lonlat(x + 0.5, y + 0.5, height)
    )[2]
    print(f"{name}: {errors_m.max():.2f} m at worst")
    assert errors_m.max() < 5


def test_calibration_interpolates_the_table(safe):
    with open_scene(safe, pol="VH") as scene:
        samples = scene.read_window(slice(0, 400))[0]
        sigma0 = scene.convert_to_amplitude(samples[None, 250:300, 100:], 250, 100)[0] ** 2
    gain = 660 - 60 * 499 / 499 + 20 * 250 / 1000
    assert sigma0[0, -1] == pytest.approx(float(samples[250, 499]) ** 2 / gain**2, rel=1e-5)


@pytest.mark.parametrize("endianness", ["little", "big"])
def test_memory_mapped_strips_equal_the_file_and_leave_it_unchanged(tmp_path, endianness):
    pixels = np.random.default_rng(0).integers(1, 2**16, (50, 1501), np.uint16)
    safe = fakes.write_safe(tmp_path, {"VH": pixels})
    path = fakes.write_raster(next(safe.glob("measurement/*")), pixels, endianness=endianness)
    stored = path.read_bytes()
    with open_scene(safe) as scene:
        assert scene.bands[0].is_memory_mapped
        for strip in scene.stream_strips([(0, 30), (20, 50)], slice(7, 1400)):
            assert np.array_equal(strip.samples, pixels[strip.top : strip.top + 30, 7:1400])
            strip.samples[:] = 0
    assert path.read_bytes() == stored


def test_every_packaging_gives_the_same_ships(safe, tmp_path):
    ships = sarship.detect(safe, land="none")
    fakes.assert_detections_match(ships, SHIPS["VH"])
    zips = [fakes.write_zip(safe, tmp_path / f"{n} x.zip", p) for n, p in enumerate(("", "a/b/"))]
    for source in (safe / "manifest.safe", *zips):
        again = sarship.detect(source, land="none")
        assert [(s.xyxy, s.lon, s.time) for s in again] == [(s.xyxy, s.lon, s.time) for s in ships]


def test_detection_time_is_its_line_time(safe):
    ships = sarship.detect(safe, land="none", pol="vv")
    fakes.assert_detections_match(ships, SHIPS["VV"])
    lines = [(ship.time - fakes.START) / timedelta(seconds=fakes.LINE_INTERVAL_S) for ship in ships]
    assert sorted(lines) == pytest.approx([80, 200, 300], abs=6)


def test_a_product_with_one_band_downloaded_uses_that_band(safe):
    next(safe.glob("measurement/*vh*")).unlink()
    fakes.assert_detections_match(sarship.detect(safe, land="none"), SHIPS["VV"])
    with pytest.raises(SarshipError, match=r"vh.*tiff is missing"):
        sarship.detect(safe, pol="VH")


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("measurement/*", lambda data: data[:-3000], "truncated"),
        ("measurement/*", lambda data: b"", "is empty"),
        ("annotation/*.xml", lambda data: data[:-50], "is damaged"),
        ("annotation/*.xml", lambda data: data.replace(b">0.0015<", b">0<"), "azimuthTimeInterval"),
        (
            "annotation/*.xml",
            lambda _: '<!DOCTYPE a [<!ENTITY b "c">]><a/>'.encode("utf-16"),
            "entities",
        ),
        ("annotation/*.xml", lambda data: data.replace(b">500<", b">501<"), "not the 501 x 400"),
        ("annotation/*.xml", lambda data: data.replace(b">500<", b">1e12<"), "over the limit"),
        ("annotation/*.xml", lambda data: re.sub(rb"<x>[^<]*", b"<x>?", data), "no valid <x>"),
        ("annotation/*.xml", lambda data: b'<!DOCTYPE a [<!ENTITY b "c">]>' + data, "entities"),
        ("annotation/calibration/*", lambda data: data.replace(b"660 600", b"660"), "table"),
    ],
)
@pytest.mark.parametrize("as_zip", [False, True])
def test_damaged_products_name_the_cause(safe, tmp_path, file, damage, cause, as_zip):
    for path in safe.glob(file):
        path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(SarshipError, match=cause):
        sarship.detect(fakes.write_zip(safe, tmp_path / "a.zip") if as_zip else safe, land="none")


def test_a_zip_whose_pixels_were_corrupted_is_refused(safe, tmp_path):
    path = fakes.write_zip(safe, tmp_path / "a.zip")
    data = bytearray(path.read_bytes())
    data[len(data) // 4] ^= 0x10
    path.write_bytes(data)
    with pytest.raises(SarshipError, match="damaged"):
        sarship.detect(path, land="none")


def detect_rows(source, **options):
    return [(s.xyxy, s.lon, s.time) for s in sarship.detect(source, land="none", **options)]


@pytest.mark.parametrize("renamed", ["*/**/*.*", "measurement/*"])
def test_cog_variant_gives_the_same_rows(safe, tmp_path, renamed):
    expected = detect_rows(safe)
    for path in list(safe.glob("measurement/*")):
        rasterio.shutil.copy(path, tmp_path / "cog.tiff", driver="COG", compress="zstd")
        (tmp_path / "cog.tiff").replace(path)
    for path in list(safe.glob(renamed)):
        path.rename(path.with_stem(f"{path.stem}-cog"))
    assert detect_rows(safe) == detect_rows(fakes.write_zip(safe, tmp_path / "a.zip")) == expected


def test_bands_are_identified_by_header_not_file_name(safe, tmp_path):
    expected = detect_rows(safe)
    for path in list(safe.glob("*/**/*.*")):
        path.rename(
            path.with_name(re.sub(r"s1a-.*-v(.)-[^.]*", lambda m: str(ord(m[1])), path.name))
        )
    assert detect_rows(safe.rename(tmp_path / "bucket")) == expected


@pytest.mark.parametrize("sea_dn", [24, 90])
def test_an_old_products_noisy_border_is_masked_and_calm_sea_is_not(tmp_path, sea_dn):
    ships = [(130, 300), (500, 500)]
    pixels = np.rint(sea_dn * np.sqrt(fakes.simulate_sea_with_ships((900, 1000), ships))).astype(
        np.uint16
    )
    border = np.zeros(pixels.shape, bool)
    border[:450, :90] = border[450:, :50] = border[:40, 600:] = border[-60:] = True
    pixels[border] = np.random.default_rng(0).integers(0, 14, border.sum())
    safe = fakes.write_safe(tmp_path, {"VV": pixels}, ipf="002.43")
    with open_scene(fakes.write_zip(safe, tmp_path / "a.zip")) as scene:
        whole = np.vstack([scene.read_window(slice(top, top + 300))[0] for top in (0, 300, 600)])
        assert np.array_equal(
            scene.read_window(slice(430, 470), slice(70, 200))[0], whole[430:470, 70:200]
        )
    assert not whole[border].any()
    near_border = cv2.dilate(border.view(np.uint8), np.ones((31, 31), np.uint8)).view(bool)
    assert whole[~near_border].all()
    fakes.assert_detections_match(sarship.detect(safe, land="none"), ships)


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("S2A_MSIL1C_2024.SAFE", ["manifest.safe", "MTD_MSIL1C.xml"], "Sentinel-2"),
        ("download", ["manifest.safe", "s1a-iw-raw-s-vv-2024.dat"], "Level-0"),
        ("S1A_IW_OCN__2SDV.SAFE", ["manifest.safe", "measurement/a.nc"], "Level-2"),
        ("S1A_IW_GRDH.SAFE", ["manifest.safe"], "no annotation"),
        ("S1A_IW_GRDH.SAFE", ["a.zip"], "no Sentinel-1 product"),
    ],
)
@pytest.mark.parametrize("as_zip", [False, True])
def test_other_products_are_named(tmp_path, sarship_command, name, files, cause, as_zip):
    for file in files:
        (tmp_path / name / file).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name / file).write_text("<a/>")
    source = fakes.write_zip(tmp_path / name, tmp_path / "a.zip") if as_zip else tmp_path / name
    sarship_command("detect", source).assert_refused(cause)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("b.zip", lambda data: data[: len(data) // 2], "truncated"),
        ("b.zip.crdownload", lambda data: data[: len(data) // 2], "truncated"),
        ("b.zip", lambda data: bytes(len(data)), "truncated"),
        ("b.zip", lambda data: b"<!DOCTYPE html><title>Sign in</title>", "login"),
    ],
)
def test_failed_download_does_not_affect_other_inputs(
    safe, tmp_path, sarship_command, read_csv, name, damage, cause
):
    good = fakes.write_zip(safe, tmp_path / "a.zip")
    (tmp_path / name).write_bytes(damage(good.read_bytes()))
    finished = sarship_command("detect", tmp_path / name, good, "-o", tmp_path / "a.csv")
    assert (finished.status, len(finished.errors), len(read_csv(tmp_path / "a.csv"))) == (1, 1, 2)
    assert cause in finished.errors[0]


@pytest.mark.parametrize("name", ["6FF8.SAFE", "BB15", "6D00.zip", "7768.zip", "07B5.zip"])
def test_real_products_without_pixels_are_described_but_not_searched(
    real_data, sarship_command, name
):
    path = next(real_data.glob(f"sentinel1/*{name}"))
    sarship_command("detect", path).assert_refused("measurement/")
    assert re.search(r"Sentinel-1A .W (GRD|SLC)(.|\n)*Cannot be", sarship_command("info", path).out)


@pytest.mark.parametrize(("x", "offset_km"), [(100, 5.01), (8800, 4.48), (26_000, 5.92)])
def test_viewing_geometry_agrees_with_a_real_annotation(real_data, x, offset_km):
    scene = inspect_scene(next(real_data.glob("sentinel1/*6FF8.SAFE")))
    viewing = scene.metadata.georeference.compute_viewing_geometry(
        np.array([x], float), np.array([0.5])
    )
    nodes = (
        scene.bands[0]
        .product.read_xml(scene.bands[0].product.measurements[0].annotation)
        .find_all(".//geolocationGridPoint")
    )
    first_line = [(n.get_number("pixel"), n.get_number("incidenceAngle")) for n in nodes[:21]]
    assert viewing.incidence_deg[0] == pytest.approx(
        np.interp(x, *np.transpose(first_line)), abs=0.15
    )
    assert viewing.ambiguity_m[0] / 1000 == pytest.approx(offset_km, abs=0.06)
    assert 347 < viewing.track_deg[0] < 352


def test_noise_blocks_scale_the_range_table():
    vector = "<azimuthTime>2024-03-01T06:00:00</azimuthTime><line>0</line><pixel>0 4 9</pixel>"
    blocks = "".join(
        f"<noiseAzimuthVector><firstAzimuthLine>0</firstAzimuthLine><lastAzimuthLine>4"
        f"</lastAzimuthLine><firstRangeSample>{first}</firstRangeSample><lastRangeSample>{last}"
        f"</lastRangeSample><line>{lines}</line><noiseAzimuthLut>{lut}</noiseAzimuthLut>"
        "</noiseAzimuthVector>"
        for first, last, lines, lut in ((0, 4, "0 4", "1 2"), (5, 7, "2", "3"))
    )
    text = (
        f"<noise><noiseRangeVectorList><noiseRangeVector>{vector}<noiseRangeLut>0 10 10"
        "</noiseRangeLut></noiseRangeVector></noiseRangeVectorList>"
        f"<noiseAzimuthVectorList>{blocks}</noiseAzimuthVectorList></noise>"
    )
    noise = ThermalNoise(Document.parse_bytes(text.encode(), "noise"), np.arange(10))
    power = noise.interpolate_window(np.array([2, 5]), slice(1, 10))
    np.testing.assert_allclose(power, [[15] * 4 + [30] * 3 + [10] * 2, [10] * 9])


def test_calm_cross_polarised_sea_between_an_old_products_edge_and_land_is_kept(tmp_path):
    level = np.where(np.arange(600) < 200, 23, 110)
    pixels = np.rint(level * np.sqrt(fakes.simulate_sea_with_ships((300, 600), []))).astype(
        np.uint16
    )
    with open_scene(fakes.write_safe(tmp_path, {"VH": pixels}, ipf="002.43")) as scene:
        assert scene.read_window(slice(0, 300))[0][20:-20, 20:-20].all()


@pytest.mark.parametrize(
    ("name", "swath", "pol"),
    [("6FF8", "IW", "VH"), ("5371", "IW", "VV"), ("4B8B", "S4", "HV"), ("DAA1", "IW2", "VH")],
)
@pytest.mark.slow
def test_calibration_agrees_with_xarray_sentinel(real_data, name, swath, pol):
    import xarray
    import xarray_sentinel

    path = next(real_data.glob(f"sentinel1/*{name}.SAFE"))
    positions = {"line": np.array([0, 777, 5003, 12_000]), "pixel": np.arange(3, 7000, 4)}
    ones = xarray.DataArray(np.ones((4, 1750), np.float32), positions)
    table = xarray_sentinel.open_sentinel1_dataset(path, group=f"{swath}/{pol}/calibration")
    expected = xarray_sentinel.calibrate_intensity(ones, table.sigmaNought).values
    product = inspect_scene(path).bands[0].product
    (measurement,) = (m for m in product.measurements if (m.swath, m.pol) == (swath, pol))
    gain = read_gains(
        product.read_xml(measurement.calibration), positions["pixel"]
    ).interpolate_window(positions["line"], slice(None))
    assert np.abs(10 * np.log10(expected * gain**2)).max() < 1e-4


@pytest.mark.parametrize("name", ["4B8B.SAFE", "BB15", "6D00.zip"])
@pytest.mark.slow
def test_targets_inserted_in_real_products_of_every_mode_are_detected(real_data, tmp_path, name):
    source, safe = next(real_data.glob(f"sentinel1/*{name}")), tmp_path / "product"
    if source.is_dir():
        shutil.copytree(source, safe, copy_function=shutil.copyfile)
    else:
        shutil.unpack_archive(source, tmp_path)
        safe = next(tmp_path.glob("*.SAFE"))
    (safe / "measurement").chmod(0o755)
    scene, ships_xy = inspect_scene(safe), np.array([(3100, 3150), (3300, 3250)])
    (measurement,) = (
        m for m in scene.bands[0].product.measurements if m.pol == scene.metadata.polarisations[0]
    )
    layout = {
        "height": scene.metadata.height,
        "width": scene.metadata.width,
        "count": 1,
        "dtype": "uint16",
    }
    with rasterio.open(safe / measurement.image, "w", tiled=True, sparse_ok=True, **layout) as file:
        pixels = 4 * fakes.convert_to_digital_numbers(
            fakes.simulate_sea_with_ships((400, 400), ships_xy - 3000)
        )
        file.write(pixels, 1, window=((3000, 3400), (3000, 3400)))
    lon, lat = scene.metadata.georeference.convert_to_lonlat(
        *np.array([[3000.0, 3400] * 2, [3000] * 2 + [3400] * 2])
    )
    box = lon.min(), lat.min(), lon.max(), lat.max()
    direct = sarship.detect(safe, aoi=box, land="none")
    fakes.assert_detections_match(direct, ships_xy)
    sarship.prepare(safe, tmp_path / "a.tif", aoi=box)
    prepared = sarship.detect(tmp_path / "a.tif", land="none")
    positions = [
        np.transpose(sorted((s.lon, s.lat) for s in ships)) for ships in (direct, prepared)
    ]
    assert WGS84.inv(*positions[0], *positions[1])[2].max() < 2 * scene.metadata.pixel_size_m[0]


def test_blank_product_reports_no_data(tmp_path, sarship_command):
    safe = fakes.write_safe(tmp_path, {"VH": np.zeros((99, 99), np.uint16)})
    assert "no-data" in sarship_command("detect", safe).err
    sarship_command("prepare", safe, "-o", tmp_path / "a.tif").assert_refused("only no-data")
    assert not (tmp_path / "a.tif").exists()
