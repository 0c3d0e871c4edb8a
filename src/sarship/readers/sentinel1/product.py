"""The files of a SAFE product, in any of its packagings."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from sarship.core.errors import BadInputError
from sarship.core.xml_document import MAX_XML_BYTES, Document
from sarship.sources.archive import Archive
from sarship.sources.scene_source import MANIFEST_NAME

IMAGE_INFORMATION = "imageAnnotation/imageInformation"
MAX_SIDE_PX = 100_000  # twice the longest stripmap product
_HEADER_BYTES = 4096
# Patterns for the product's name, its file names or its manifest.
_OTHER_PRODUCTS = {
    r"S2[A-D]_MSIL|MTD_MSIL|sentinel-?2": "a Sentinel-2 product, which is optical and not radar",
    r"\.zarr\b|\.zgroup|\.zmetadata|zarr\.json": "an EOPF Zarr store, which is not supported",
    r"_RAW__0|s1[a-d]-\w\w-raw-|level-0": "a Level-0 product, which holds unfocused raw data",
    r"_OCN__2|-ocn-|level-2": "a Level-2 product, which holds winds and waves but no image",
}


@dataclass(frozen=True)
class Measurement:
    """One image of a product. Its files share a stem, which need not name the polarisation."""

    stem: str
    kind: str
    swath: str
    pol: str

    @property
    def annotation(self) -> str:
        return f"annotation/{self.stem}.xml"

    @property
    def calibration(self) -> str:
        return f"annotation/calibration/calibration-{self.stem}.xml"

    @property
    def noise(self) -> str:
        return f"annotation/calibration/noise-{self.stem}.xml"

    @property
    def image(self) -> str:
        return f"measurement/{self.stem}.tiff"


def find_manifests(archive: Archive) -> list[str]:
    return [name for name in archive.member_sizes if PurePosixPath(name).name == MANIFEST_NAME]


def _reject_other_products(archive: Archive, manifest: str = "") -> None:
    for text in (" ".join([archive.path.name, *archive.member_sizes]), manifest):
        for pattern, description in _OTHER_PRODUCTS.items():
            if re.search(pattern, text, re.IGNORECASE):
                raise BadInputError(
                    f"{archive.name} is {description}; give a Sentinel-1 GRD or SLC in SAFE format"
                )


class Product:
    def __init__(self, archive: Archive) -> None:
        self.archive, self.name = archive, archive.name
        manifests = find_manifests(archive)
        if len(manifests) > 1:
            raise BadInputError(f"{self.name} holds several products; unpack it and give those")
        if not manifests:
            _reject_other_products(archive)
            raise BadInputError(
                f"{self.name} holds no Sentinel-1 product (no {MANIFEST_NAME})"
                + ("; unpack it, and give its contents" if archive.is_zip else " and no images")
            )
        root = manifests[0].removesuffix(MANIFEST_NAME)
        self.identifier = PurePosixPath(root or archive.path).stem
        # The COG variant appends "-cog" to file names; some copies keep it on only a few.
        self._names = {
            re.sub(r"-cog(?=\.\w+$)", "", name.removeprefix(root)): name
            for name in archive.member_sizes
        }

    @cached_property
    def _manifest(self) -> str:
        return self._read_bytes(MANIFEST_NAME, MAX_XML_BYTES).decode(errors="replace")

    @property
    def ipf_version(self) -> float | None:
        """The version of ESA's Instrument Processing Facility."""
        match = re.search(r'name="Sentinel-1 IPF"\s+version="(\d+\.\d+)"', self._manifest)
        return float(match[1]) if match else None

    @cached_property
    def measurements(self) -> list[Measurement]:
        """Those with an annotation file, since the manifest also lists absent files."""
        stems = [
            re.fullmatch(r"annotation/([^./][^/]*)\.xml", name) for name in sorted(self._names)
        ]
        measurements = [self._read_header(stem[1]) for stem in stems if stem]
        if not measurements:
            _reject_other_products(self.archive, self._manifest)
            raise BadInputError(
                f"{self.name} has no annotation files; download the whole product again"
            )
        return measurements

    @property
    def polarisations(self) -> list[str]:
        return list(dict.fromkeys(measurement.pol for measurement in self.measurements))

    def _read_header(self, stem: str) -> Measurement:
        name = f"annotation/{stem}.xml"
        start = self._read_bytes(name, _HEADER_BYTES)  # parsing six SLC annotations is slow
        header = re.search(rb"<adsHeader>.*</adsHeader>", start, re.DOTALL)
        label = f"{self.name}: {name}"
        tags = (
            Document.parse_bytes(b"<a>%b</a>" % header[0], label) if header else self.read_xml(name)
        )
        fields = (
            tags.get_text(f"adsHeader/{tag}") for tag in ("productType", "swath", "polarisation")
        )
        return Measurement(stem, *fields)

    def has_entry(self, name: str) -> bool:
        return name in self._names

    def has_content(self, name: str) -> bool:
        return self.has_entry(name) and self.archive.member_sizes[self._names[name]] > 0

    def has_pixels(self, measurement: Measurement) -> bool:
        return self.has_content(measurement.image) and self.has_content(measurement.calibration)

    def read_xml(self, name: str) -> Document:
        if self.archive.member_sizes[self.get_member_name(name)] > MAX_XML_BYTES:
            raise BadInputError(f"{self.name}: {name} is over 32 MB, the limit for XML")
        return Document.parse_bytes(self._read_bytes(name, -1), f"{self.name}: {name}")

    def _read_bytes(self, name: str, size_bytes: int) -> bytes:
        return self.archive.read_member(self._names[name], size_bytes)

    def get_member_name(self, name: str) -> str:
        if not self.has_content(name):
            problem = "is empty" if self.has_entry(name) else "is missing"
            raise BadInputError(f"{self.name}: {name} {problem}; download the whole product again")
        return self._names[name]


def get_declared_shape(annotation: Document) -> tuple[int, int]:
    tags = ("numberOfLines", "numberOfSamples")
    height, width = (
        int(annotation.get_positive_number(f"{IMAGE_INFORMATION}/{tag}")) for tag in tags
    )
    return check_shape(annotation.name, height, width)


def check_shape(name: str, height: int, width: int) -> tuple[int, int]:
    if max(height, width) > MAX_SIDE_PX:
        raise BadInputError(
            f"{name} declares {width:,} x {height:,} px, over the limit of {MAX_SIDE_PX:,} a side, "
            "which no real product reaches; download it again"
        )
    return height, width
