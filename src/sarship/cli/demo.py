"""`sarship demo`"""

from pathlib import Path
from typing import Annotated

from typer import Option

from sarship.cli.options import Overwrite
from sarship.cli.terminal import print_message
from sarship.core.files import check_writable
from sarship.outputs.table import format_summary

_INPUT_NAMES = ("scene.tif", "truth.csv", "land.geojson", "ais.csv")
_RESULT_NAMES = ("report.html", "ships.png", "ships.csv", "ships.geojson")


def run_demo(
    output: Annotated[Path, Option("-o", "--output", metavar="DIR")] = Path("sarship-demo"),
    overwrite: Overwrite = False,
) -> None:
    """Simulate a small radar scene and find its ships."""
    paths = [
        output / name for name in (*(f"simulated-{name}" for name in _INPUT_NAMES), *_RESULT_NAMES)
    ]
    for path in paths:
        check_writable(path, overwrite=overwrite)
    from sarship.pipeline.api import detect
    from sarship.simulation import demo as simulated

    scene, truth, land, ais, report, preview, *results = paths
    image = simulated.simulate_scene()
    simulated.write_scene(image, scene)
    simulated.write_truth(image, truth)
    simulated.write_land(image, land)
    simulated.write_ais(image, ais)
    print_message(
        f"Simulated a scene with {len(image.ships_xyxy)} ships. It is not a real radar image."
    )
    ships = detect(
        scene,
        time=simulated.TIME,
        land=land,
        ais=ais,
        overwrite=overwrite,
        preview=preview,
        report=report,
    )
    for path in results:
        ships.write(path, overwrite=overwrite)
    print_message(
        f"{format_summary(ships)}. Open {report}; the rows are in {results[0]} and {results[1]}"
    )
