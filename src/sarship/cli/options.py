"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Overwrite = Annotated[bool, Option("--overwrite", help="Replace existing output.")]
Model = Annotated[
    str, Option(metavar="NAME|FILE", help="default, cfar, an .onnx file or a training run.")
]
MinScore = Annotated[
    float | None, Option(metavar="X", help="From 0 to 1. Default: the model's threshold.")
]
Dataset = Annotated[Path, Argument(help="A dataset directory: VOC, COCO or YOLO.")]
Json = Annotated[bool, Option("--json", help="Print JSON rather than a table.")]
ByScene = Annotated[
    bool, Option("--by-scene", help="Test on whole scenes that training never sees (HRSID).")
]
Pol = Annotated[
    str | None, Option(help="VH, VV, HH, HV, a band index, or two, such as VV,VH. Default: both.")
]
Catalog = Annotated[
    str | None,
    Option(metavar="NAME|URL", help="earth-search (default), planetary-computer, cdse or a URL."),
]
Units = Annotated[
    str | None, Option(metavar="db|power|amplitude", help="Default: inferred from the values.")
]
Aoi = Annotated[
    str | None,
    Option(metavar="W,S,E,N|FILE", help="Area of interest: a box in degrees, or a vector file."),
]
