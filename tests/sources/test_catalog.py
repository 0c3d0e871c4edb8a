import json
from datetime import date

import pytest

from fake_catalog import create_item
from sarship.core.errors import BadInputError, MissingInputError, OptionError
from sarship.sources import catalog, transport
from sarship.sources.catalog import search
from sarship.sources.resolution import resolve_single_source, resolve_sources
from sarship.sources.stac_items import parse_item, read_items
from servers import serve_stac

AOI = 3, 51, 4, 52


def format_name(day, suffix="ABCD"):
    return f"S1A_IW_GRDH_1SDV_202611{day:02}T060000_202611{day:02}T060025_052000_064000_{suffix}"


def create_dated_item(day, bounds_deg=(2, 50, 5, 53)):
    return create_item(format_name(day), f"s3://bucket/{format_name(day)}", bounds_deg)


def get_days(items):
    return [item.time.day for item in items]


@pytest.fixture(scope="module")
def catalog_url():
    items = [create_dated_item(day) for day in (9, 1, 7, 3)]
    items += [
        create_dated_item(5, (3.5, 50, 5, 53)),
        create_dated_item(6, (10, 50, 12, 53)),
        create_dated_item(20, (179.5, 0, -179.9, 1)),
        create_dated_item(21, (-180, 0, -179, 1)),
        create_dated_item(3) | {"id": format_name(3, "0123_COG")},  # reprocessed
        create_dated_item(4) | {"id": "terrain-corrected", "collection": "other"},
        create_item(format_name(25), "file:///data", (20, 20, 21, 21)),
    ]
    with serve_stac(items) as url:
        yield url


def test_search_follows_pages_and_computes_coverage(catalog_url, monkeypatch):
    monkeypatch.setattr(catalog, "PAGE_SIZE", 2)
    items = search(AOI, "2026-11-01", catalog=catalog_url)
    assert get_days(items) == [1, 3, 5, 7, 9]
    assert [item.coverage for item in items] == pytest.approx([1, 1, 0.5, 1, 1], abs=0.01)


@pytest.mark.parametrize(
    ("start", "end", "expected_days"),
    [
        ("2026-11-03", "2026-11-07", [3, 5, 7]),
        (date(2026, 11, 7), date(2026, 11, 7), [7]),
        ("2026-11-03T06:30Z", "2026-11-07 07:30+02:00", [5]),
    ],
)
def test_search_interval(catalog_url, start, end, expected_days):
    assert get_days(search(AOI, start, end, catalog=catalog_url)) == expected_days


def test_search_across_the_antimeridian(catalog_url):
    items = search("179,0,-179,1", "2026-11-01", catalog=catalog_url)
    assert [item.coverage for item in items] == pytest.approx([0.3, 0.5], abs=0.01)


def test_search_of_a_named_collection(catalog_url):
    assert get_days(search(AOI, "2026-11-01", catalog=f"{catalog_url}/collections/other")) == [4]
    with pytest.raises(MissingInputError, match="collections/misspelt does not exist"):
        search(AOI, "2026-11-01", catalog=f"{catalog_url}/collections/misspelt")


def test_search_skips_an_item_with_local_assets(catalog_url, caplog, monkeypatch):
    monkeypatch.setattr(catalog.logger, "handlers", [caplog.handler])
    assert search((20, 20, 21, 21), "2026-11-01", catalog=catalog_url) == []
    assert "is not an http, https or s3 URL" in caplog.text


def test_search_refuses_too_many_items(catalog_url, monkeypatch):
    monkeypatch.setattr(catalog, "MAX_ITEMS", 3)
    with pytest.raises(OptionError, match="over 3 items match"):
        search(AOI, "2026-11-01", catalog=catalog_url)


def test_failed_page_is_retried_or_reported(server):
    """A static API, whose second page fails."""
    classes = [f"https://api.stacspec.org/v1.0.0/{name}" for name in ("core", "item-search")]
    root = {"type": "Catalog", "stac_version": "1.0.0", "id": "a", "description": "a"}
    search_link = {"rel": "search", "type": "application/geo+json", "href": f"{server.url}/1"}
    documents = {
        "api": root | {"conformsTo": classes, "links": [search_link]},
        "1": {
            "features": [create_dated_item(1)],
            "links": [{"rel": "next", "href": f"{server.url}/2"}],
        },
        "2": {"features": [create_dated_item(2)]},
    }
    for name, document in documents.items():
        (server.directory / name).write_text(json.dumps(document))
    faults = iter([429, "cut", 503])
    server.choose_fault = lambda request: next(faults, None) if request.path == "/2" else None
    assert get_days(search(AOI, "2026-11-01", catalog=f"{server.url}/api")) == [1, 2]
    server.choose_fault = lambda request: 503 if request.path == "/2" else None
    with pytest.raises(transport.RemoteAccessError, match="HTTP 503"):
        search(AOI, "2026-11-01", catalog=f"{server.url}/api")
    with pytest.raises(transport.RemoteAccessError, match="not respond as a searchable STAC API"):
        search(AOI, "2026-11-01", catalog=f"{server.url}/1")


def test_product_name_is_looked_up(catalog_url):
    source = resolve_single_source(format_name(7, "FFFF"), catalog=catalog_url)
    assert source.uri == f"s3://bucket/{format_name(7)}/"
    with pytest.raises(MissingInputError, match="neither a file nor in"):
        resolve_sources(format_name(7).replace("S1A", "S1C"), catalog=catalog_url)
    assert not resolve_single_source(f"{format_name(7)}.SAFE", catalog=catalog_url).is_remote


def test_search_command_outputs(catalog_url, sarship_command, tmp_path):
    arguments = "search", "--aoi=3,51,4,52", "--catalog", catalog_url, "--start"
    result = sarship_command(*arguments, "2026-11-05", "--json", "-o", tmp_path / "a.geojson")
    assert json.loads(result.out)[0] == {
        "id": format_name(5)[:-5],
        "time": "2026-11-05T06:00:00Z",
        "satellite": "Sentinel-1A",
        "orbit_direction": "ascending",
        "polarisations": "VV,VH",
        "coverage": pytest.approx(0.5, abs=0.01),
        "uri": f"s3://bucket/{format_name(5)}/",
    }
    items = search(AOI, "2026-11-05", catalog=catalog_url)
    assert resolve_sources(tmp_path / "a.geojson") == resolve_sources(items)
    table = sarship_command(*arguments, "2026-11-09").out.splitlines()
    assert table[1].split()[:6] == [
        "2026-11-09",
        "06:00",
        "Sentinel-1A",
        "ascending",
        "VV,VH",
        "100%",
    ]
    empty = sarship_command(*arguments, "2026-12-01", "--json")
    assert (empty.status, json.loads(empty.out), empty.err[:15]) == (0, [], "No scenes found")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--start", "01/11/2026"], "Invalid --start"),
        (["--start", "2026-11-02", "--end", "2026-11-01"], "must not be before"),
        (["--start", "2026-11-01", "--catalog", "asf"], "Invalid --catalog asf"),
    ],
)
def test_search_command_rejects_invalid_options(catalog_url, sarship_command, arguments, cause):
    options = [] if "--catalog" in arguments else ["--catalog", catalog_url]
    sarship_command("search", "--aoi=3,51,4,52", *options, *arguments).assert_refused(cause)


@pytest.mark.parametrize("href", ["/data/a.xml", "file:///a.xml", "/vsicurl/http://a", "a.xml", ""])
@pytest.mark.parametrize("key", ["vv", "schema-noise-vh", "safe-manifest"])
def test_asset_cannot_be_a_local_file(key, href):
    item = create_dated_item(1)
    item["assets"][key]["href"] = href
    with pytest.raises(BadInputError, match=f"asset {key} .* is not an http"):
        parse_item(item, "item")


@pytest.mark.parametrize(
    "content", ["", "[]", "[1]", '{"features": 1}', '{"id": "a"}', "[" * 10**5]
)
def test_invalid_item_costs_only_its_own_input(tmp_path, content):
    (tmp_path / "a.json").write_text(content)
    errors = []
    assert len(resolve_sources([tmp_path / "a.json", "b.tif"], on_error=errors.append)) == 1
    assert ["STAC item" in str(error).replace(str(tmp_path), "") for error in errors] == [True]


def test_signed_assets_keep_their_token_private():
    item = create_dated_item(1)
    for asset in item["assets"].values():
        asset["href"] += "?sig=hunter2"
    signed = parse_item(item, "item")
    assert all(url.endswith("?sig=hunter2") for url in signed.source.members.values())
    assert "hunter2" not in f"{signed} {signed.source} {signed.as_feature()}"
    assert signed.source.revision == parse_item(create_dated_item(1), "item").source.revision


CDSE_STEM = "s1d-iw-grd-{}-20260730t185910-20260730t185937-003907-00710e-00{}-cog"
RECORDED_PRODUCTS = {
    "earth-search-grd-item": (
        "s3://sentinel-s1-l1c/GRD/2026/7/30/IW/DV/"
        "S1D_IW_GRDH_1SDV_20260730T185910_20260730T185937_003907_00710E_33E2/",
        ["iw-vv", "iw-vh"],
    ),
    "planetary-computer-grd-page": (
        "https://sentinel1euwest.blob.core.windows.net/s1-grd/GRD/2025/3/12/IW/DV/"
        "S1A_IW_GRDH_1SDV_20250312T052236_20250312T052301_058267_073394_B8B7/",
        ["iw-vv", "iw-vh"],
    ),
    "cdse-grd-item": (
        "s3://eodata/Sentinel-1/SAR/IW_GRDH_1S-COG/2026/07/30/"
        "S1D_IW_GRDH_1SDV_20260730T185910_20260730T185937_003907_00710E_0863_COG.SAFE/",
        [CDSE_STEM.format("vv", 1), CDSE_STEM.format("vh", 2)],
    ),
}


@pytest.mark.parametrize("name", RECORDED_PRODUCTS)
def test_recorded_grd_item_resolves_to_the_product_files(real_data, name):
    root, stems = RECORDED_PRODUCTS[name]
    patterns = ["measurement/{}.tiff", "annotation/{}.xml"]
    patterns += ["annotation/calibration/calibration-{}.xml", "annotation/calibration/noise-{}.xml"]
    members = ["manifest.safe", *(pattern.format(stem) for pattern in patterns for stem in stems)]
    (item,) = read_items(str(real_data / f"stac/{name}.json"))
    assert (item.source.uri, item.source.members) == (root, {m: root + m for m in members})


def test_recorded_rtc_item_resolves_to_two_images(real_data):
    item, *others = read_items(str(real_data / "stac/planetary-computer-rtc-items.json"))
    file_names = [url.rpartition("/")[2] for url in item.source.members.values()]
    assert file_names == ["iw-vv.rtc.tiff", "iw-vh.rtc.tiff"]
    assert (len(others), item.source.time.isoformat()) == (3, "2024-04-19T04:59:10.436706+00:00")
