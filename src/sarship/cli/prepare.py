"""`sarship prepare`"""

import time
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sarship.cli.options import Aoi, Catalog, Overwrite
from sarship.cli.terminal import print_message, show_progress


def run_prepare(
    product: Annotated[str, Argument(help="A GRD or SLC: its path, URL, STAC item or name.")],
    output: Annotated[Path, Option("-o", "--output", metavar="FILE.tif")],
    pol: Annotated[str | None, Option(metavar="VH|VV|HH|HV", help="Default: VH or HV.")] = None,
    pixel_size: Annotated[
        float | None,
        Option(metavar="M", help="In metres, multilooked to match. Default: about the product's."),
    ] = None,
    speckle_filter: Annotated[str, Option("--filter", metavar="lee|refined-lee|none")] = "lee",
    units: Annotated[str, Option(metavar="db|power|amplitude")] = "db",
    keep_noise: Annotated[bool, Option("--keep-noise", help="Leave thermal noise in.")] = False,
    orbit: Annotated[
        Path | None, Option(metavar="FILE.EOF[.zip]", help="Default: the product's own orbit.")
    ] = None,
    aoi: Aoi = None,
    catalog: Catalog = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a product as a calibrated, filtered, geocoded GeoTIFF. `detect` does not need this."""
    start_time = time.monotonic()
    from sarship.preparation import product as library

    unchecked_units: Any = units.lower()  # validated by the library
    with show_progress() as progress:
        library.prepare(
            product,
            output,
            pol=pol,
            pixel_size=pixel_size,
            filter=speckle_filter.lower(),
            units=unchecked_units,
            keep_noise=keep_noise,
            orbit=orbit,
            aoi=aoi,
            overwrite=overwrite,
            catalog=catalog,
            progress=progress,
        )
    print_message(f"Wrote {output} ({time.monotonic() - start_time:.1f} s)")
