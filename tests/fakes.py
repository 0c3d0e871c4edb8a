"""Small inputs in the real layouts, with known ships."""

import json
import warnings
import zipfile
from datetime import UTC, datetime, timedelta

import cv2
import numpy as np
import rasterio

from sarship.simulation.fields import generate_speckle
from sarship.simulation.targets import add_patch, synthesise_signature

START = datetime(2024, 3, 1, 6, tzinfo=UTC)
LINE_INTERVAL_S = 0.0015
SLC_LINE_INTERVAL_S, SLC_SAMPLE_M = 0.002, 2.0
NOISE_DN2 = 400
OPEN_SEA = {"crs": "EPSG:32629", "transform": rasterio.Affine(10, 0, 380_000, 0, -10, 5_120_000)}


def simulate_sea_with_ships(shape, ships_xy, seed=0, contrast_db=25, length_px=14):
    """Return power on homogeneous clutter of mean 1."""
    rng = np.random.default_rng(seed)
    power = generate_speckle(rng, shape, 5, 0.8)
    for x, y in ships_xy:
        signature = synthesise_signature(rng, length_px).power
        add_patch(
            power,
            signature * 10 ** (contrast_db / 10),
            y - len(signature) // 2,
            x - len(signature) // 2,
        )
    return power


def convert_to_digital_numbers(power):
    return np.rint(40 * np.sqrt(power)).clip(1, 65535).astype(np.uint16)


def get_detection_centres(ships):
    return np.reshape([((s.x_min + s.x_max) / 2, (s.y_min + s.y_max) / 2) for s in ships], (-1, 2))


def assert_detections_match(ships, ships_xy, tolerance_px=6):
    """Assert one detection per position of `ships_xy`, and no other."""
    centres = get_detection_centres(ships)
    assert len(centres) == len(ships_xy), centres.round().tolist()
    for position in ships_xy:
        assert np.hypot(*(centres - position).T).min() <= tolerance_px, (
            position,
            centres.round().tolist(),
        )


def write_raster(path, pixels, names=(), **profile):
    bands = pixels.reshape(-1, *pixels.shape[-2:])
    count, height, width = bands.shape
    profile = {"count": count, "height": height, "width": width, "dtype": bands.dtype, **profile}
    with warnings.catch_warnings(action="ignore"), rasterio.open(path, "w", **profile) as file:
        file.write(bands)
        for index, name in enumerate(names, 1):
            file.set_band_description(index, name)
    return path


def write_safe(directory, bands, lon=-30.0, lat=40.0, ipf="003.71"):
    """Write an IW GRD whose orbit runs due north over (lon, lat), looking east."""
    safe = _create_empty_safe(directory, "GRDH", ipf)
    for pol, pixels in bands.items():
        stem = f"s1a-iw-grd-{pol.lower()}-20240301t060000-001"
        (safe / f"annotation/{stem}.xml").write_text(
            format_annotation(pol, *pixels.shape, lon, lat)
        )
        _write_tables(safe, stem, pixels.shape[1], ((0, "660 600"), (1000, "680 620")), ipf)
        write_raster(safe / f"measurement/{stem}.tiff", pixels)
    return safe


def _create_empty_safe(directory, kind, ipf):
    safe = directory / f"S1A_IW_{kind}_1SDV_20240301T060000_20240301T060025_052000_064000_0000.SAFE"
    (safe / "annotation/calibration").mkdir(parents=True)
    (safe / "measurement").mkdir()
    software = f'<software name="Sentinel-1 IPF" version="{ipf}"/>'
    (safe / "manifest.safe").write_text(f"<XFDU>{software}</XFDU>")
    return safe


def _write_tables(safe, stem, width, gains_by_line, ipf):
    vectors = "".join(
        f"<calibrationVector><line>{line}</line><pixel>0 {width - 1}</pixel>"
        f"<sigmaNought>{gains}</sigmaNought></calibrationVector>"
        for line, gains in gains_by_line
    )
    (safe / f"annotation/calibration/calibration-{stem}.xml").write_text(
        f"<calibration><calibrationVectorList>{vectors}</calibrationVectorList></calibration>"
    )
    tag = "noise" if float(ipf) < 2.9 else "noiseRange"
    level = NOISE_DN2 if float(ipf) >= 2.5 else 1e-9
    (safe / f"annotation/calibration/noise-{stem}.xml").write_text(
        f"<noise><{tag}VectorList><{tag}Vector><azimuthTime>{_format_time(0)}</azimuthTime><line>0</line>"
        f"<pixel>0 1 {width - 1}</pixel><{tag}Lut>0 {level} {level}</{tag}Lut></{tag}Vector>"
        f"</{tag}VectorList></noise>"
    )


def write_slc(directory, samples, lon=-30.0, lat=40.0):
    """Cut 860 lines of 2,400 complex samples into two swaths of three bursts, which overlap.

    The far swath starts first, the swaths' gains differ, and invalid samples are very bright.
    """
    safe = _create_empty_safe(directory, "SLC_", "003.71")
    for swath, first_line, first_sample, gain in (("IW1", 60, 0, 300), ("IW2", 0, 1100, 200)):
        rows, bursts = [], ""
        for top in first_line + 250 * np.arange(3):
            burst = np.full((300, 1300), 3000, np.complex64)
            whole = samples[top : top + 300, first_sample : first_sample + 1300]
            burst[10:290, 30:1270] = np.round(whole[10:290, 30:1270] * gain)
            rows.append(burst)
            valid = [" ".join(["-1"] * 10 + [str(n)] * 280 + ["-1"] * 10) for n in (30, 1269)]
            bursts += (
                f"<burst><azimuthTime>{_format_time(top * SLC_LINE_INTERVAL_S)}</azimuthTime>"
                f"<firstValidSample>{valid[0]}</firstValidSample>"
                f"<lastValidSample>{valid[1]}</lastValidSample></burst>"
            )
        text = format_annotation("VH", 900, 1300, lon, lat).replace(">GRD<", ">SLC<")
        text = text.replace("<swath>IW<", f"<swath>{swath}<").replace(
            str(LINE_INTERVAL_S), str(SLC_LINE_INTERVAL_S)
        )
        delay_s = 2 * (800_000 + first_sample * SLC_SAMPLE_M) / 299_792_458
        for closing_tag, content in {
            "</imageInformation>": f"<slantRangeTime>{delay_s}</slantRangeTime>",
            "</generalAnnotation>": "<productInformation><rangeSamplingRate>"
            f"{299_792_458 / 2 / SLC_SAMPLE_M}</rangeSamplingRate></productInformation>",
            "</product>": "<swathTiming><linesPerBurst>300</linesPerBurst>"
            f"<burstList>{bursts}</burstList></swathTiming>",
        }.items():
            text = text.replace(closing_tag, content + closing_tag)
        stem = f"s1a-{swath.lower()}-slc-vh-20240301t060000-001"
        (safe / f"annotation/{stem}.xml").write_text(text)
        _write_tables(safe, stem, 1300, ((0, f"{gain} {gain}"),), "003.71")
        write_raster(safe / f"measurement/{stem}.tiff", np.vstack(rows), dtype="complex_int16")
    return safe


def _format_time(seconds):
    return (START + timedelta(seconds=seconds)).replace(tzinfo=None).isoformat()


def format_annotation(pol, height, width, lon, lat):
    states = ""
    for seconds in range(-70, 90, 10):
        north, east = np.radians(lat) + seconds * 7590 / 7.07e6, np.radians(lon)
        x, y = 7.07e6 * np.cos(north) * np.array([np.cos(east), np.sin(east)])
        position = f"<x>{x}</x><y>{y}</y><z>{7.07e6 * np.sin(north)}</z>"
        states += (
            f"<orbit><time>{_format_time(seconds)}</time><position>{position}</position></orbit>"
        )
    return f"""<product>
<adsHeader><missionId>S1A</missionId><productType>GRD</productType>
<polarisation>{pol}</polarisation><mode>IW</mode><swath>IW</swath>
<stopTime>{_format_time(height * LINE_INTERVAL_S)}</stopTime></adsHeader>
<generalAnnotation><orbitList>{states}</orbitList><downlinkInformationList><downlinkInformation>
<swath>IW1</swath><prf>1717.1</prf></downlinkInformation></downlinkInformationList>
</generalAnnotation>
<imageAnnotation><imageInformation>
<productFirstLineUtcTime>{_format_time(0)}</productFirstLineUtcTime>
<azimuthTimeInterval>{LINE_INTERVAL_S}</azimuthTimeInterval><rangePixelSpacing>10</rangePixelSpacing>
<numberOfSamples>{width}</numberOfSamples><numberOfLines>{height}</numberOfLines>
</imageInformation></imageAnnotation>
<coordinateConversion><coordinateConversionList><coordinateConversion>
<azimuthTime>{_format_time(0)}</azimuthTime><gr0>0</gr0>
<grsrCoefficients>800000 0.51 5.2e-7</grsrCoefficients>
</coordinateConversion></coordinateConversionList></coordinateConversion>
</product>"""


def write_zip(directory, path, prefix=""):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in sorted(directory.rglob("*")):
            if file.is_file():
                archive.write(file, prefix + file.relative_to(directory.parent).as_posix())
    return path


def generate_labelled_image(seed, size=96):
    """Return an 8-bit image with two bright rectangles, and their boxes."""
    rng = np.random.default_rng(seed)
    image = (25 * np.sqrt(generate_speckle(rng, (size, size), 5, 0.8))).astype(np.uint8)
    ships = []
    for offset in (6, size // 2 + 4):
        (x, y), (w, h) = offset + rng.integers(0, 12, 2), rng.permutation((9, 24))
        image[y : y + h, x : x + w] = 240
        ships.append([int(v) for v in (x, y, x + w, y + h)])
    return image, ships


def write_voc(root, train=6, test=2, suffix=""):
    for name in (f"Annotations{suffix}", f"JPEGImages{suffix}", "ImageSets/Main"):
        (root / name).mkdir(parents=True)
    stems = [f"{index:06}" for index in range(train + test)]
    for index, stem in enumerate(stems):
        image, ships = generate_labelled_image(index)
        cv2.imwrite(root / f"JPEGImages{suffix}/{stem}.jpg", image)
        objects = "".join(
            "<object><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
            "</bndbox></object>".format(*ship)
            for ship in ships
        )
        (root / f"Annotations{suffix}/{stem}.xml").write_text(f"<annotation>{objects}</annotation>")
    for name, part in (("train", stems[:train]), ("test", stems[train:])):
        (root / f"ImageSets/Main/{name}.txt").write_bytes("\r\n".join(part).encode())
    return root


def write_coco(root, scenes=3):
    """Write HRSID's layout, in which every scene has a tile in each split."""
    (root / "annotations").mkdir(parents=True)
    (root / "JPEGImages").mkdir()
    for offset, split in enumerate(("train", "test")):
        images, labels = [], []
        for scene in range(scenes):
            name = f"P{scene:04}_{offset}_800_0_800.jpg"
            image, ships = generate_labelled_image(2 * scene + offset)
            cv2.imwrite(root / "JPEGImages" / name, image)
            images.append({"id": scene, "file_name": name})
            labels += [{"image_id": scene, "bbox": [x, y, r - x, b - y]} for x, y, r, b in ships]
        document = {"images": images, "annotations": labels}
        (root / f"annotations/{split}2017.json").write_text(json.dumps(document))
    return root
