"""`sarship dataset`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sarship.cli.options import Overwrite
from sarship.cli.terminal import print_message, show_progress


def run_dataset(
    results: Annotated[Path, Argument(help="Reviewed results of `detect`, such as a .gpkg.")],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="For the dataset.")],
    overwrite: Overwrite = False,
) -> None:
    """Extract a training set from corrected results and their source scenes."""
    from sarship.datasets.extraction import extract_dataset

    with show_progress() as progress:
        counts = extract_dataset(results, output, overwrite=overwrite, progress=progress)
    print_message(
        f"Wrote {counts['images']} images with {counts['ships']} ships and {counts['negatives']} "
        f"hard negatives. Fine-tune with: sarship train {output} --from default -o RUN"
    )
