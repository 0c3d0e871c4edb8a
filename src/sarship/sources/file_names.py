"""File naming conventions: which files are inputs, bands of one acquisition, or auxiliary."""

import re
from pathlib import PurePosixPath

#: In order of preference, where one band exists in several formats.
IMAGE_SUFFIXES = (
    *(".tif", ".tiff", ".gtiff", ".geotiff", ".img", ".nc", ".nc4", ".jp2", ".j2k"),
    *(".png", ".bmp", ".jpg", ".jpeg"),
)
INPUT_SUFFIXES = (*IMAGE_SUFFIXES, ".zip", ".safe", ".dim", ".zarr")
#: Group 1 is the initial of the units: power, decibels or amplitude.
HYP3_NAME = re.compile(r"S1\w_\w\w_\d{8}T\d{6}_\w{3}_RTC\d\d_\w_[gs]([pda])\w{4}_\w{4}")
#: The end of a Copernicus Browser layer's name. Group 1 is Raw, linear or decibel.
BROWSER_LAYER = re.compile(
    r"(?<=[HV]{2})[_ ](?:\(|-[_ ])(Raw|linear|decibel)(?:\)|[_ ]gamma0[-_ a-z]*)"
)

_POLARISATION = re.compile(r"((?<![A-Za-z])[HVhv]{2}|(?<=[a-z])[HV]{2})(?![A-Za-z])")
# ESA numbers the images of a product, so the names of two polarisations differ in this too.
_IMAGE_NUMBER = re.compile(r"(?<=-\d{6}-[0-9a-f]{6})-\d{3}", re.IGNORECASE)
_AUXILIARY_NAME = re.compile(
    rf"{HYP3_NAME.pattern}(_(dem|inc_map|ls_map|area|rgb)\.\w+|\.png)"
    r"|OPERA_L2_RTC-S1.*_(mask|browse.*|\w*angle|number_of_looks|rtc_anf\w+)\.\w+"
    r"|(layover_shadow_mask|elevation|\w*incidenceAngle\w*)\.img|quick-look\.png",
    re.IGNORECASE,
)


def parse_polarisation(label: str | None) -> str | None:
    """Return "VH" for "Sigma0_VH_db"; None if `label` names no polarisation, or a pair."""
    match = _find_polarisation(label or "")
    return match[0].upper() if match else None


def parse_band_file_name(name: str) -> tuple[str, str] | None:
    """Return (acquisition key, polarisation), or None if `name` is not that of one band's image.

    The co-polarised and the cross-polarised file of one acquisition have equal keys.
    """
    path = PurePosixPath(name)
    stem = _IMAGE_NUMBER.sub("", BROWSER_LAYER.sub("", path.stem))
    match = _find_polarisation(stem)
    if not match or path.suffix.lower() not in IMAGE_SUFFIXES or is_auxiliary_file(path.name):
        return None
    polarisation = match[0].upper()
    key = f"{stem[: match.start()]}{polarisation[0]}*{stem[match.end() :]}"
    return str(path.with_name(key)), polarisation


def qualify_file_name(path: str) -> str:
    """Return the file's name, prefixed with its directory's if only that is a polarisation."""
    file = PurePosixPath(path.replace("\\", "/"))
    is_in_band_directory = _POLARISATION.fullmatch(file.parent.name)
    is_qualified = is_in_band_directory and not _POLARISATION.search(file.stem)
    return f"{file.parent.name}_{file.name}" if is_qualified else file.name


def is_auxiliary_file(name: str) -> bool:
    """Whether `name` is a mask, elevation, angle or browse image of HyP3, OPERA, SNAP or ESA."""
    return bool(_AUXILIARY_NAME.fullmatch(PurePosixPath(name).name))


def _find_polarisation(text: str) -> re.Match[str] | None:
    """Copernicus Browser names the pair before the band, as in IW_VV_VH_VH."""
    matches = list(_POLARISATION.finditer(text))
    is_pair = len(matches) == 2 and matches[0][0].upper() != matches[1][0].upper()
    return matches[-1] if matches and not is_pair else None
