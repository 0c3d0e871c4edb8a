"""`sarship report`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sarship.cli.options import Overwrite
from sarship.cli.terminal import print_message
from sarship.outputs.table import format_summary


def run_report(
    result: Annotated[
        Path, Argument(help="A result file. Only a .gpkg holds the imagery, zones and footprints.")
    ],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.html", help="The report.")],
    overwrite: Overwrite = False,
) -> None:
    """Build the report from a result file, with any corrections made to it in a GIS."""
    from sarship.outputs.reading import read_results
    from sarship.outputs.report import check_report_path, write_report

    check_report_path(output, overwrite=overwrite)
    ships = read_results(result)
    write_report(ships, output, overwrite=overwrite)
    print_message(f"{format_summary(ships)}; wrote {output}")
