import json
from dataclasses import replace

import pytest
import shapely

from detection_rows import create_images, create_row
from sarship.analysis.summary import recount_summary, summarise_zones
from sarship.analysis.zones import Zone, assign_zones, read_zones
from sarship.core.errors import BadInputError

WEST, EAST = shapely.box(2, 53, 3, 55), shapely.box(3, 53, 4, 55)
ZONES = [Zone("all", WEST | EAST), Zone("east", EAST), Zone("far", shapely.box(9, 53, 10, 55))]


def create_collection(*features):
    return {
        "type": "FeatureCollection",
        "features": [
            {"type": "Feature", "properties": properties, "geometry": geometry.__geo_interface__}
            for properties, geometry in features
        ],
    }


@pytest.mark.parametrize("is_file", [True, False])
@pytest.mark.parametrize("key", ["name", "GEONAME", "NAME_ENG", "Site Name", "Gebiet"])
def test_zone_names_come_from_the_name_column(tmp_path, key, is_file):
    spec = create_collection(
        ({"kind": "MPA", key: "Côte"}, WEST), ({"kind": "MPA", key: "東"}, EAST)
    )
    if is_file:
        (tmp_path / "a.geojson").write_text(json.dumps(spec, ensure_ascii=False), "utf-8")
        spec = tmp_path / "a.geojson"
    west, east = read_zones(spec)
    assert (west.name, east.name) == ("Côte", "東")
    assert east.geometry.equals(EAST)


def test_features_with_one_name_are_one_zone_and_unnamed_ones_are_numbered():
    features = [({"name": "A"}, WEST), ({"name": None}, WEST), ({"name": "A"}, EAST)]
    zones = read_zones(create_collection(*features, ({"name": "buoy"}, shapely.Point(3, 54))))
    assert [(zone.name, zone.geometry.area) for zone in zones] == [("A", 4), ("zone 2", 2)]


def test_zones_are_read_from_geometries_lists_and_mappings():
    specs = WEST, [WEST, EAST], {"type": WEST, 7: EAST}
    names = [[zone.name for zone in read_zones(spec)] for spec in specs]
    assert names == [["zone 1"], ["zone 1", "zone 2"], ["type", "7"]]
    with pytest.raises(BadInputError, match="no polygons"):
        read_zones(shapely.Point(3, 54))


def test_a_row_has_the_names_of_all_its_zones():
    rows = [
        create_row(0, -9),
        create_row(0, 9),
        create_row(0, 2e5),
        create_row(0, lon=None, lat=None),
    ]
    assert [row.zone for row in assign_zones(rows, ZONES)] == ["all", "all; east", None, None]


def test_a_zone_can_cross_the_antimeridian():
    zones = read_zones({"Fiji": shapely.box(179, -18, -179, -16)})
    rows = [create_row(0, lon=lon, lat=-17) for lon in (179.5, -179.5, 0)]
    assert [row.zone for row in assign_zones(rows, zones)] == ["Fiji", "Fiji", None]


def get_counts(summary):
    return [
        (s.source, s.zone, round(s.coverage, 6), s.ships, s.matched, s.dark, s.fixed)
        for s in summary
    ]


def test_summary_distinguishes_no_ships_from_not_imaged():
    images = create_images([0, 12], {0: shapely.box(0, 50, 3.5, 60), 1: WEST})
    rows = [create_row(0, -9, ais_status="dark"), create_row(0, 9, ais_status="matched")]
    rows += [create_row(0, 99, label="fixed"), create_row(0, 999, label="ghost")]
    summary = summarise_zones(rows, images, ZONES, None, has_ais=True)
    assert get_counts(summary) == [
        ("0", "all", 0.75, 2, 1, 1, 1),
        ("0", "east", 0.5, 1, 1, 0, 1),
        ("0", "far", 0, None, None, None, None),
        ("1", "all", 0.5, 0, 0, 0, 0),
        ("1", "east", 0, None, None, None, None),
        ("1", "far", 0, None, None, None, None),
    ]
    assert summary[3].time == images[1].time
    rows[0] = replace(rows[0], label="fixed")
    assert get_counts(recount_summary(summary, rows, ZONES))[0] == ("0", "all", 0.75, 1, 1, 0, 2)


def test_without_zones_or_ais_each_input_is_a_zone_without_status_counts():
    images = create_images([0, 12], {1: shapely.Polygon()})
    images[0] = replace(images[0], footprint_wkb=None)
    summary = summarise_zones([create_row(0, lon=None, lat=None)], images, [], None, has_ais=False)
    assert get_counts(summary) == [
        ("0", "input", 1, 1, None, None, 0),
        ("1", "input", 0, *[None] * 4),
    ]
