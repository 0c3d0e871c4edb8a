"""JSON, GeoPackage and data frames give the same reports as the same log in CSV."""

import gzip
import io
import json

import geopandas
import pandas as pd
import pyarrow as pa
import pytest

from ais.fake_logs import HEADER, FakeVessel, format_reports, read_log
from sarship.ais import AisLogs, compute_input_fingerprint, json_records
from sarship.ais.vessels import Vessel
from sarship.core.errors import BadInputError, OptionError

VESSELS = [
    FakeVessel(227000001, 4000, 4000, 12.5, 270, "ALBA,70,180"),
    FakeVessel(227000002, 6000, 5000, 7, 40, "ÆRØ,30,24"),
]
FRAME = pd.read_csv(
    io.StringIO("\n".join([HEADER, *format_reports(VESSELS, times_s=[-50, 1, 77])])),
    header=0,
    names=["mmsi", "time", "lat", "lon", "sog", "cog", "name", "ship_type", "length"],
    parse_dates=["time"],
)
ROWS = list(FRAME.itertuples())


def assert_equals_frame(*inputs):
    reports, vessels = read_log(*inputs)
    assert reports["mmsi"].tolist() == FRAME.mmsi.tolist()
    assert reports["time_s"].tolist() == [row.time.timestamp() for row in ROWS]
    for field, column in {"lon": "lon", "lat": "lat", "sog_kn": "sog", "cog_deg": "cog"}.items():
        assert reports[field] == pytest.approx(FRAME[column], abs=2e-5)
    assert list(vessels.values()) == [Vessel("ALBA", "Cargo", 180), Vessel("ÆRØ", "Fishing", 24)]


def generate_aisstream():
    for r in ROWS:
        kind = "PositionReport" if r.Index % 2 else "StandardClassBPositionReport"
        position = {"Latitude": r.lat, "Longitude": r.lon, "Sog": r.sog, "Cog": r.cog}
        metadata = {"MMSI": r.mmsi, "ShipName": f"{r.name}  ", "time_utc": f"{r.time} +0000 UTC"}
        static = {"Type": r.ship_type, "Dimension": {"A": r.length - 4, "B": 4}, "Eta": {"Day": 3}}
        for message in {kind: position | {"Timestamp": 7}}, {"ShipStaticData": static}:
            yield {"Message": message, "MessageType": next(iter(message)), "MetaData": metadata}


def generate_digitraffic():
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [r.lon, r.lat]},
            "properties": {"mmsi": r.mmsi, "sog": r.sog, "cog": r.cog, "timestamp": 30}
            | {"timestampExternal": int(r.time.timestamp() * 1000)},
        }
        for r in ROWS
    ]
    yield {"type": "FeatureCollection", "name": "layer", "features": features}
    yield [
        {"mmsi": r.mmsi, "name": r.name, "shipType": r.ship_type}
        | {"referencePointA": r.length - 4, "referencePointB": 4}
        for r in ROWS
    ]


def generate_barentswatch():
    for r in ROWS:
        common = {"mmsi": r.mmsi, "msgtime": f"{r.time.isoformat()}+00:00"}
        position = {"latitude": r.lat, "longitude": r.lon, "rateOfTurn": None}
        velocity = {"speedOverGround": r.sog, "courseOverGround": r.cog}
        yield {"type": "Position", "messageType": 1} | common | position | velocity
        static = {"name": r.name, "shipType": r.ship_type, "shipLength": r.length}
        yield {"type": "Staticdata", "messageType": 5} | common | static


def generate_ais_catcher():
    for r in ROWS:
        common = {"class": "AIS", "rxtime": f"{r.time:%Y%m%d%H%M%S}", "nmea": ["!"], "mmsi": r.mmsi}
        yield common | {"type": 18, "lon": r.lon, "lat": r.lat, "speed": r.sog, "course": r.cog}
        static = {"shipname": r.name, "shiptype": r.ship_type, "to_bow": r.length, "to_stern": 0}
        yield common | {"type": 5} | static


def group_by_vessel():
    for (mmsi, name, ship_type, length), rows in FRAME.groupby([*FRAME.columns[[0, 6, 7, 8]]]):
        positions = json.loads(rows.iloc[:, 1:6].to_json(orient="records", date_format="iso"))
        vessel = {"destination": {"name": "BREST"}, "name": name, "type": ship_type, "loa": length}
        yield str(mmsi), vessel | {"positions": positions}


def format_lines(values):
    return "".join(json.dumps(value) + "\n" for value in values)


def format_frame(orient):
    return FRAME.to_json(orient=orient, date_format="iso", indent=1)


DOCUMENTS = {
    "aisstream": format_lines(generate_aisstream()),
    "aisstream with other output": "Connected\n"
    + format_lines(generate_aisstream()).replace("\n", ",\n"),
    "aisstream flattened": pd.json_normalize(list(generate_aisstream())).to_csv(),
    "digitraffic": "\n".join(json.dumps(value, indent=2) for value in generate_digitraffic()),
    "barentswatch": json.dumps(list(generate_barentswatch())),
    "ais-catcher": format_lines(generate_ais_catcher()),
    "ais-catcher http": json.dumps({"stationid": "a", "msgs": list(generate_ais_catcher())}),
    "marinetraffic": FRAME.astype(str).rename(columns=str.upper).to_json(orient="records"),
    "nested tracks": json.dumps({"data": [{"mmsi": m} | v for m, v in group_by_vessel()]}),
    "keyed by mmsi": json.dumps(dict(group_by_vessel())),
    **{f"pandas {orient}": format_frame(orient) for orient in ("columns", "split", "index")},
}


@pytest.mark.parametrize("form", DOCUMENTS)
def test_json(tmp_path, form, caplog):
    (tmp_path / "log").write_bytes(gzip.compress(DOCUMENTS[form].encode("utf-8-sig")))
    assert_equals_frame(tmp_path / "log")
    assert not caplog.records


def test_signal_k_deltas(tmp_path):
    values = [{"path": "navigation.position", "value": {"longitude": 4.25, "latitude": 52.5}}]
    update = {"source": {"type": "NMEA0183"}, "timestamp": "2024-03-21T06:00:07Z", "values": values}
    delta = {"context": "vessels.urn:mrn:imo:mmsi:227000001", "updates": [update]}
    (tmp_path / "log").write_text(f"1711000807000;I;{json.dumps(delta)}\n")
    [report], _ = read_log(tmp_path / "log")
    assert report.tolist()[:4] == (1711000807, 227000001, 4.25, 52.5)


def test_truncated_json_lines_are_noticed(tmp_path, caplog):
    (tmp_path / "log").write_text(DOCUMENTS["aisstream"] + '{"Message": {"Posi')
    assert_equals_frame(tmp_path / "log")
    assert "seems to be truncated" in caplog.text


def test_json_document_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "MAX_DOCUMENT_MB", 1)
    (tmp_path / "log").write_text("[\n" + "{}," * 400_000 + "{}]")
    with pytest.raises(BadInputError, match="over 1 MB; convert it to JSON Lines"):
        read_log(tmp_path / "log")


def create_projected_frame():
    points = geopandas.points_from_xy(FRAME.lon, FRAME.lat, crs=4326).to_crs(32626)
    return geopandas.GeoDataFrame(FRAME.drop(columns=["lon", "lat"]), geometry=points)


def test_projected_geopackage_with_other_layers(tmp_path):
    frame, path = create_projected_frame(), tmp_path / "log.gpkg"
    frame.set_geometry(frame.buffer(10)).to_file(path, layer="areas")
    frame.to_file(path, layer="points")
    assert_equals_frame(path)


@pytest.mark.parametrize(
    "create_table",
    [
        FRAME.copy,
        lambda: FRAME.set_index(FRAME.time.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")).drop(
            columns="time"
        ),
        lambda: FRAME.astype({"mmsi": float, "name": "category", "length": "Int64"}),
        lambda: create_projected_frame().set_index("time"),
        lambda: pa.table(FRAME),
        lambda: pa.table({"report": pa.table(FRAME).to_struct_array()}),
    ],
    ids=["pandas", "zoned index", "other dtypes", "geopandas", "arrow", "arrow struct"],
)
def test_data_frames(create_table):
    assert_equals_frame(create_table())


def test_data_frame_fingerprint_depends_on_content():
    same, copied, edited = map(
        compute_input_fingerprint, [FRAME, FRAME.copy(), FRAME.assign(sog=1)]
    )
    assert same == copied != edited


def test_other_objects_are_rejected():
    with pytest.raises(OptionError, match="not dict"):
        AisLogs([{"mmsi": 1}])
    with pytest.raises(BadInputError, match="the AIS DataFrame has no time column"):
        read_log(FRAME.drop(columns="time"))


def test_time_of_nested_static_data_is_ignored(tmp_path):
    records = [
        {
            "staticData": {"mmsi": r.mmsi, "timestamp": "2024-02-01T00:00:00Z", "name": r.name}
            | {"shipType": r.ship_type, "length": r.length},
            "lastPositionUpdate": {"timestamp": f"{r.time}Z", "speed": r.sog, "course": r.cog}
            | {"longitude": r.lon, "latitude": r.lat},
        }
        for r in ROWS
    ]
    (tmp_path / "log.json").write_text(json.dumps(records))
    assert_equals_frame(tmp_path / "log.json")
