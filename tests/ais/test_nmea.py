import pytest

from ais.fake_logs import read_log, write_log
from ais.sample_log import ROWS, encode_sentences
from sarship.ais.vessels import Vessel


@pytest.mark.parametrize(
    "line",
    [
        "\\s:shore,c:{epoch}*00\\{sentence}",
        "\\c:{epoch}000*00\\{sentence}",
        "$PGHP,1,2024,3,21,6,0,{time.second},0,338,2,,1,09*17\n{sentence}",
        "{sentence},d-102,S1234,r003669945,{epoch}",
        "{time:%Y-%m-%dT%H:%M:%SZ} {sentence}",
        '{epoch}000;I;{{"updates":[]}}\n{epoch}000;N;{sentence}',
        '{{"nmea": "{sentence}", "received": "{time:%Y-%m-%dT%H:%M:%SZ}"}}',
        '{time:%d/%m/%Y %X};"{sentence}"',
    ],
)
def test_nmea(tmp_path, line):
    lines = [
        line.format(time=t, epoch=int(t.timestamp()), sentence=s) for t, s in encode_sentences()
    ]
    (tmp_path / "log.nmea").write_text("\n".join(["!AIVDM,1,1,,B,,0*25", "# a note", *lines]))
    reports, vessels = read_log(tmp_path / "log.nmea")
    expected, named = read_log(write_log(tmp_path / "log.csv", ROWS))
    assert [row[:7] for row in reports.tolist()] == [
        pytest.approx(row[:7], rel=0, abs=1e-5) for row in expected.tolist()
    ]
    assert vessels == {m: Vessel(v.name.upper(), v.type, v.length_m) for m, v in named.items()}


def test_nmea_fragments_on_one_line(tmp_path):
    text = "".join(
        "\n" * (",2,2," not in sentence) + f"\\c:{time.timestamp():.0f}*00\\{sentence}"
        for time, sentence in encode_sentences()
    )
    (tmp_path / "log.nmea").write_text(text)
    assert read_log(tmp_path / "log.nmea")[1][227000001] == Vessel("ALBA", "Cargo", 180)


def test_corrupt_sentence_is_skipped(tmp_path, caplog):
    lines = [f"{time.timestamp():.0f} {sentence}" for time, sentence in encode_sentences()]
    lines[0] = lines[0][:-15] + "w" + lines[0][-14:]
    (tmp_path / "log.nmea").write_text("\n".join(lines))
    assert read_log(tmp_path / "log.nmea")[0]["mmsi"].tolist() == [227000002, 227000003]
    assert "1 of 3 reports" in caplog.text
