import json
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pyogrio import raw
from pyproj import Transformer

from sarship.core.errors import BadInputError
from sarship.geo.aoi import AreaOfInterest
from sarship.geo.vector_files import read_polygons, read_positions

BOX = shapely.box(3, 51, 4, 52)
POSITIONS = [[-10.5, 46.25], [3.125, -7.5]]


def write_file(tmp_path, contents, name="a.txt"):
    (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return tmp_path / name


def project_geometry(geometry, crs):
    transformer = Transformer.from_crs(4326, crs, always_xy=True)
    return shapely.transform(geometry, transformer.transform, interleaved=False)


def write_layer(path, geometry, crs="EPSG:4326"):
    driver = "KML" if path.suffix == ".kml" else None
    raw.write(
        str(path),
        shapely.to_wkb([geometry]),
        [],
        [],
        geometry_type="Polygon",
        crs=crs,
        driver=driver,
    )
    return path


@pytest.mark.parametrize(
    "contents",
    [
        pytest.param("name\tlon\tlat\nA\t-10.5\t46.25\nB\t3.125\t-7.5\n", id="tabs"),
        pytest.param(
            "Latitude (°);Longitude (°)\r\n46,25;-10,5\r\n-7,5;3,125\r\n;\r\n", id="decimal commas"
        ),
        pytest.param("x,y,lon,lat\n1,2,-10.5,46.25\n3,4,3.125,-7.5", id="lon beats x"),
        pytest.param("Wind farms\n\nlon|lat\n-10.5|46.25\n3.125|-7.5\n", id="title rows"),
        pytest.param("lon\tlat\n-10.5\t46.25\n3.125\t-7.5\n".encode("utf-16"), id="UTF-16"),
        pytest.param("nom,lon,lat\nÉole,-10.5,46.25\nB,3.125,-7.5".encode("cp1252"), id="cp1252"),
        pytest.param('lon,lat,note\n-10.5,46.25,"two\nlines"\n3.125,-7.5,12" pipe', id="quotes"),
        pytest.param('name,lon,lat\n"A\nB",-10.5,46.25\nC,3.125,-7.5', id="multi-line name"),
        pytest.param(f'lon,lat,wkt\n-10.5,46.25,"{"1 2," * 50_000}"\n3.125,-7.5,', id="long field"),
        pytest.param('WKT,name\n"POINT (-10.5 46.25)",A\nPOINT Z (3.125 -7.5 0),B', id="WKT"),
        pytest.param(shapely.to_geojson(shapely.MultiPoint(POSITIONS)), id="GeoJSON"),
    ],
)
def test_positions_are_read_as_users_save_them(tmp_path, contents):
    assert read_positions(write_file(tmp_path, contents)).tolist() == POSITIONS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('lon,lat,name\n1.5,2.5,"A\n3.5,4.5,B\n', "line 2: a quote is not closed"),
        ('lon,lat,name\n1.5,2.5,"A\n3.5,4.5,B"\n5.5,6.5,C', "line 2: a quote is not closed"),
        ('name,lon,lat\n"A,1.5,2.5\nB,3.5,4.5\n', "line 2: a quote is not closed"),
        ('name,lon,lat\n"A,1.5,2.5\nB",3.5,4.5\n', "line 2: a quote is not closed"),
        ("lon,lat\n3,5,54,2\n", "line 2: expected longitude"),
        ("lon,lat\n1,2\n\n35.1,139.7\n", "line 4: .*swapped"),
        ("lon,lat\nnan,2\n", "line 2"),
        ("WKT\nPOINT (1\n", "line 2: expected WKT"),
    ],
)
def test_invalid_table_rows_are_rejected(tmp_path, text, message):
    with pytest.raises(BadInputError, match=message):
        read_positions(write_file(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("not json", "not valid GeoJSON"),
        ("[1, 2]", "not valid GeoJSON"),
        pytest.param("[" * 200_000 + "]" * 200_000, "nested too deeply", id="nested arrays"),
        pytest.param(
            '{"type": "GeometryCollection", "geometries": [' * 2000 + "]}" * 2000,
            "not valid GeoJSON",
            id="nested collections",
        ),
        ('{"type": "Point", "coordinates": [1, 2]}', "no polygons"),
        ('{"type": "FeatureCollection", "features": []}', "no polygons"),
        (shapely.to_geojson(shapely.box(4e5, 5e6, 5e5, 6e6)), "EPSG:4326"),
        ('<OGRVRTDataSource><OGRVRTLayer name="a"/></OGRVRTDataSource>', "refers to other files"),
        ('{"type": "gdal_streamed_alg"}', "refers to other files"),
        ('{"crs": {"type": "link", "properties": {"href": "a.prj"}}}', "links to its CRS"),
    ],
)
def test_invalid_geojson_is_rejected(tmp_path, text, message):
    with pytest.raises(BadInputError, match=message):
        read_polygons(write_file(tmp_path, text, "a.geojson"))


@pytest.mark.parametrize(
    "geometry",
    [
        {"type": "Polygon", "coordinates": [[[0, 0], [1, "x"], [1, 1], [0, 0]]]},
        {"type": "Polygon", "coordinates": [[0, 0], [1, 0], [1, 1], [0, 0]]},
        {"type": "MultiPolygon", "coordinates": [BOX.__geo_interface__["coordinates"], [[0, 0]]]},
        {"type": "Poligon", "coordinates": [[[0, 0], [1, 0], [1, 1], [0, 0]]]},
    ],
)
def test_an_invalid_feature_is_not_dropped_silently(tmp_path, geometry):
    features = [{"type": "Feature", "geometry": g} for g in (BOX.__geo_interface__, geometry)]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    with pytest.raises(BadInputError, match="not valid GeoJSON"):
        read_polygons(write_file(tmp_path, text))


@pytest.mark.parametrize("suffix", [".gpkg", ".fgb", ".kml", ".geojson"])
def test_format_is_detected_without_a_suffix(tmp_path, suffix):
    path = write_layer(tmp_path / f"a{suffix}", BOX).rename(tmp_path / "download")
    assert read_polygons(path)[0].equals(BOX)


@pytest.mark.parametrize("suffix", [".gpkg", ".shp"])
def test_path_may_contain_uri_delimiters(tmp_path, suffix):
    (tmp_path / "plain").mkdir()
    write_layer(tmp_path / "plain" / f"a{suffix}", BOX)
    directory = (tmp_path / "plain").rename(tmp_path / "new!;")
    assert read_polygons(directory / f"a{suffix}")[0].equals(BOX)


def test_shapefile_is_found_in_a_zip_subdirectory(tmp_path):
    write_layer(tmp_path / "a.shp", BOX)
    paths = list(tmp_path.iterdir())
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("__MACOSX/eez/._a.shp", b"\0\5\x16\7")
        for path in paths:
            archive.write(path, f"eez/{path.name}")
    assert read_polygons(tmp_path / "a.zip")[0].equals(BOX)


def test_zipped_virtual_file_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.shp", "<OGRVRTDataSource/>")
    with pytest.raises(BadInputError, match="refers to other files"):
        read_polygons(tmp_path / "a.zip")


def test_overlapping_parts_of_a_multipolygon_are_a_union(tmp_path):
    parts = shapely.MultiPolygon(
        [BOX, shapely.box(3.5, 51, 5, 52), shapely.box(3.1, 51.1, 3.2, 51.2)]
    )
    for spec in (parts, write_file(tmp_path, shapely.to_geojson(parts))):
        assert AreaOfInterest(spec).geometry_deg.equals(shapely.box(3, 51, 5, 52))


def test_aoi_across_the_antimeridian_is_the_same_in_every_form(tmp_path):
    expected = shapely.box(179, -18, 180, -16) | shapely.box(-180, -18, -178, -16)
    wrapped = shapely.box(179, -18, -178, -16)
    projected = project_geometry(wrapped, 3832)
    for spec in (
        "179,-18,-178,-16",
        wrapped,
        shapely.box(179, -18, 182, -16).__geo_interface__,
        expected,
        write_layer(tmp_path / "a.gpkg", projected, "EPSG:3832"),
        SimpleNamespace(__geo_interface__=projected.__geo_interface__, crs="EPSG:3832"),
    ):
        assert AreaOfInterest(spec).geometry_deg.symmetric_difference(expected).area < 1e-6


@pytest.mark.parametrize("bounds", [(-180, 60, 180, 90), (-179, -80, 179, 80), (-100, 0, 100, 9)])
def test_a_wide_box_does_not_cross_the_antimeridian(bounds):
    assert AreaOfInterest(shapely.box(*bounds)).geometry_deg.equals(shapely.box(*bounds))


def test_a_projected_polygon_can_enclose_a_pole(tmp_path):
    path = write_layer(tmp_path / "a.gpkg", shapely.Point(0, 0).buffer(2e6), "EPSG:3413")
    area = AreaOfInterest(path).geometry_deg
    assert shapely.contains_xy(area, [0, 179, -90, 0], [89, 75, 75, 60]).tolist() == [True] * 3 + [
        False
    ]


@given(west=st.floats(-180, 179), width=st.floats(0.01, 170))
def test_resolved_spec_is_json_for_the_same_area(west, width):
    box = shapely.box(west, 10, west + width, 20)
    for spec in (box, box.bounds):
        resolved = json.loads(json.dumps(AreaOfInterest(spec).resolve_spec()))
        geometry = AreaOfInterest(resolved).geometry_deg
        assert geometry.area == pytest.approx(10 * width)
        assert np.abs(geometry.bounds).max() <= 180
