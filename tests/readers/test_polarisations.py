"""Both polarisations from a product, a multi-band file, an array or a pair of files."""

import shutil

import numpy as np
import pytest
import rasterio

import fakes
import sarship
from fakes import OPEN_SEA, write_raster
from sarship.core.errors import SarshipError
from sarship.readers.opening import open_scene
from sarship.readers.sentinel1.grd import GrdBand
from sarship.sources.file_names import is_auxiliary_file, parse_band_file_name

SHIPS = [(90, 80), (270, 210)]
VH, VV = (
    (level * fakes.simulate_sea_with_ships((300, 360), SHIPS, seed, contrast_db=28)).astype("f4")
    for seed, level in enumerate((0.003, 0.03))
)
DIGITAL_NUMBERS = {
    pol: fakes.convert_to_digital_numbers(300 * power) for pol, power in (("VV", VV), ("VH", VH))
}
BROWSER = "2026-06-17-00_00_2026-06-17-23_59_Sentinel-1_IW_VV_VH"
OPERA = "OPERA_L2_RTC-S1_T047-100732-IW2_20240301T060000Z_20240302T063114Z_S1A_30_v1.0"
HYP3 = "S1A_IW_20240301T060000_DVP_RTC10_G_gpuned_FD6A"


def read_amplitudes(source, **options):
    """Read both bands as inference does: strip by strip, and in windows."""
    with open_scene(source, **options) as scene:
        height, width = scene.metadata.height, scene.metadata.width
        result = np.zeros((len(scene.bands), height, width), np.float32)
        spans = [(top, top + 128) for top in (*range(0, height - 128, 100), height - 128)]
        for strip in scene.stream_strips(spans, slice(0, width), in_place=True):
            rows = slice(strip.top, strip.top + 128)
            for index in range(len(scene.bands)):
                for columns in (slice(50, width), slice(0, 50)):
                    result[index, rows, columns] = strip.read_amplitude(index, rows, columns)
        return scene.metadata.polarisations, result


@pytest.mark.parametrize("pol", [None, "VV,VH", "vh, vv", "VV+VH"])
@pytest.mark.parametrize("profile", [{}, {"compress": "deflate"}])
def test_multi_band_file_gives_the_cross_polarised_band_first(tmp_path, pol, profile):
    angle = np.linspace(30, 31, 360, dtype="f4") + 0 * VH
    path = write_raster(
        tmp_path / "a.tif", np.stack([VV, VH, angle]), ["VV", "VH", "angle"], **profile
    )
    polarisations, amplitudes = read_amplitudes(path, pol=pol)
    assert polarisations == ("VH", "VV")
    np.testing.assert_allclose(amplitudes, np.sqrt([VH, VV]), rtol=1e-5)


@pytest.mark.parametrize("convert", [np.asarray, np.sqrt, lambda power: 1000 * np.log10(power)])
@pytest.mark.parametrize("axis", [0, -1])
def test_unnamed_bands_are_ordered_by_level(axis, convert):
    polarisations, amplitudes = read_amplitudes(convert(np.stack([VV, VH], axis)))
    assert polarisations == (None, None)
    np.testing.assert_allclose(amplitudes, np.sqrt([VH, VV]), rtol=1e-4)


def test_time_series_pairs_bands_of_one_date(tmp_path):
    names = ["VV_March", "VH_April", "VV_April", "VH_March"]
    path = write_raster(tmp_path / "a.tif", np.stack([2 * VV, VH, VV, 2 * VH]), names)
    np.testing.assert_allclose(read_amplitudes(path)[1], np.sqrt([VH, VV]), rtol=1e-5)


def test_two_pairs_of_complex_components_are_two_bands():
    phase = np.exp(1j * np.random.default_rng(0).uniform(0, 2 * np.pi, VH.shape))
    planes = [part(np.sqrt(power) * phase) for power in (VV, VH) for part in (np.real, np.imag)]
    np.testing.assert_allclose(read_amplitudes(np.stack(planes))[1], np.sqrt([VH, VV]), rtol=1e-4)


@pytest.mark.parametrize("is_zipped", [False, True])
def test_grd_bands_equal_those_read_singly(tmp_path, is_zipped):
    safe = fakes.write_safe(tmp_path, DIGITAL_NUMBERS)
    source = fakes.write_zip(safe, tmp_path / "a.zip") if is_zipped else safe
    polarisations, amplitudes = read_amplitudes(source)
    assert polarisations == ("VH", "VV")
    gains = 660 - 60 * np.arange(360) / 359 + 0.02 * np.arange(300)[:, None]
    for pol, amplitude in zip(polarisations, amplitudes, strict=True):
        np.testing.assert_allclose(amplitude, DIGITAL_NUMBERS[pol] / gains, rtol=1e-5)
        assert np.array_equal(read_amplitudes(source, pol=pol)[1], [amplitude])


@pytest.mark.slow
@pytest.mark.parametrize("is_zipped", [False, True])
def test_slc_has_both_bands(tmp_path, is_zipped):
    amplitude = np.sqrt(0.1 * fakes.simulate_sea_with_ships((860, 600), []))
    safe = fakes.write_slc(tmp_path, amplitude.repeat(4, axis=1))
    other = fakes.write_slc(tmp_path / "vv", 3 * amplitude.repeat(4, axis=1))
    for path in other.glob("*/**/*.*"):
        target = safe / str(path.relative_to(other)).replace("-vh-", "-vv-")
        target.write_bytes(path.read_bytes().replace(b">VH<", b">VV<"))
    source = fakes.write_zip(safe, tmp_path / "a.zip") if is_zipped else safe
    polarisations, amplitudes = read_amplitudes(source)
    assert polarisations == ("VH", "VV")
    inner = np.s_[..., 70:790, 8:592]
    np.testing.assert_allclose(
        amplitudes[inner], np.stack([amplitude, 3 * amplitude])[inner], atol=0.004
    )


def test_a_strip_is_not_overwritten_while_a_view_of_it_exists():
    pixels = DIGITAL_NUMBERS["VH"]
    strips = open_scene(pixels).stream_strips((top, top + 30) for top in range(0, 200, 20))
    views = [strip.samples[:20] for strip in strips]
    assert np.array_equal(np.vstack(views), pixels[:200])


def test_second_band_of_a_product_directory_is_read_only_on_demand(tmp_path, monkeypatch):
    reads, read_window = [], GrdBand.read_window

    def record_read(band, rows, columns, out=None):
        reads.append((scene.bands.index(band), rows))
        return read_window(band, rows, columns, out)

    monkeypatch.setattr(GrdBand, "read_window", record_read)
    with open_scene(fakes.write_safe(tmp_path, DIGITAL_NUMBERS)) as scene:
        for strip in scene.stream_strips([(0, 200), (100, 300)]):
            if strip.top:
                strip.read_amplitude(1, slice(250, 260), slice(5, 9))
    assert reads == [(0, slice(0, 200)), (0, slice(100, 300)), (1, slice(250, 260))]


@pytest.mark.parametrize("pol", [None, "VV,VH"])
@pytest.mark.parametrize("pattern", ["measurement/*{}*", "*/**/*-{}-*", "annotation/*/cal*{}*"])
@pytest.mark.parametrize(("missing", "expected"), [("vv", "VH"), ("vh", "VV")])
def test_product_with_one_band_missing_uses_the_other(tmp_path, pattern, missing, expected, pol):
    safe = fakes.write_safe(tmp_path, DIGITAL_NUMBERS)
    for path in list(safe.glob(pattern.format(missing))):
        path.unlink()
    assert read_amplitudes(safe, pol=pol)[0] == (expected,)


@pytest.mark.parametrize(
    ("pol", "cause"),
    [
        ("", "one band or two"),
        ("VV,VH,HH", "one band or two"),
        ("HH,HV", "no band HH"),
        ("VH,XY", "no band XY"),
    ],
)
def test_invalid_pol_is_rejected(tmp_path, pol, cause):
    with pytest.raises(SarshipError, match=cause):
        open_scene(fakes.write_safe(tmp_path, DIGITAL_NUMBERS), pol=pol)


@pytest.mark.parametrize(
    ("template", "extras"),
    [
        (
            BROWSER + "_{}_(Raw).tiff",
            [f"{BROWSER}_{pol}_-_decibel_gamma0.tiff" for pol in ("VV", "VH")],
        ),
        (OPERA + "_{}.tif", [f"{OPERA}_mask.tif"]),
        (HYP3 + "_{}.tif", [f"{HYP3}_{name}.tif" for name in ("ls_map", "inc_map", "dem", "rgb")]),
        ("harbour {} 2024.tif", []),
    ],
)
def test_files_of_one_acquisition_give_each_ship_once(tmp_path, template, extras):
    (directory := tmp_path / "download").mkdir()
    for pol, power in (("VV", VV), ("VH", VH)):
        write_raster(directory / template.format(pol), power, **OPEN_SEA)
    for name in extras:
        write_raster(directory / name, np.log10(VV / 0.01).clip(0) / 2, **OPEN_SEA)
    for source in (directory, fakes.write_zip(directory, tmp_path / "a.zip")):
        polarisations, amplitudes = read_amplitudes(source)
        assert polarisations == ("VH", "VV")
        np.testing.assert_allclose(amplitudes, np.sqrt([VH, VV]), rtol=1e-5)
    assert read_amplitudes(directory, pol="VV")[0] == ("VV",)
    fakes.assert_detections_match(sarship.detect(directory, land="none"), SHIPS)


def test_band_files_on_different_grids_are_rejected(tmp_path):
    write_raster(tmp_path / "a_VH.tif", VH, **OPEN_SEA)
    shutil.copy(tmp_path / "a_VH.tif", tmp_path / "a_VV.tif")
    with rasterio.open(tmp_path / "a_VV.tif", "r+") as file:
        file.transform = rasterio.Affine(10, 0, 390_000, 0, -10, 5_120_000)
    with pytest.raises(SarshipError, match="differ in size or georeference"):
        open_scene(tmp_path)
    assert read_amplitudes(tmp_path, pol="VV")[0] == ("VV",)


@pytest.mark.parametrize(
    ("cross", "co"),
    [
        (f"{BROWSER}_VH_(Raw).tiff", f"{BROWSER}_VV_-_linear_gamma0_-_orthorectified.tiff"),
        ("Sentinel-1_EW_HH+HV_HV_(Raw).tiff", "Sentinel-1_EW_HH+HV_HH_(Raw).tiff"),
        (
            "s1a-iw-grd-vh-20240301t060000-20240301t060024-052000-06400f-002.tiff",
            "s1a-iw-grd-vv-20240301t060000-20240301t060024-052000-06400f-001.tiff",
        ),
        ("iw-vh.rtc.tiff", "iw-vv.rtc.tiff"),
    ],
)
def test_band_file_names_of_one_acquisition_share_a_key(cross, co):
    (cross_key, cross_pol), (co_key, co_pol) = map(parse_band_file_name, (cross, co))
    assert cross_key == co_key
    assert (cross_pol, co_pol) in (("VH", "VV"), ("HV", "HH"))


def test_other_file_names_are_not_grouped():
    names = [
        "a_VH.tif",
        "b_VV.tif",
        "a_HH.tif",
        "a_VV (1).tif",
        "0001-vv-002.png",
        "0001-vh-001.png",
    ]
    assert len({parse_band_file_name(name)[0] for name in names}) == len(names)
    for name in ("a_VV_VH.tif", f"{BROWSER}_SAR_urban.tiff", "a_VV.xml", "shhh.tif"):
        assert parse_band_file_name(name) is None
    assert not any(map(is_auxiliary_file, (f"{HYP3}.zip", f"{HYP3}_clip.tif", "mask.tif")))


@pytest.mark.parametrize("pattern", ["{}/port.tif", "{0}/port_{0}.tif", "port{}.tif"])
def test_band_directories_and_camel_case_names_are_one_acquisition(tmp_path, pattern):
    paths = [tmp_path / pattern.format(pol) for pol in ("VV", "VH")]
    for path, power in zip(paths, (VV, VH), strict=True):
        path.parent.mkdir(exist_ok=True)
        write_raster(path, power, **OPEN_SEA)
    assert [ship.polarisations for ship in sarship.detect(paths)] == ["VV,VH"] * len(SHIPS)
