"""Free daily AIS logs, downloaded into the cache."""

from datetime import date
from pathlib import Path

from sarship.core.errors import MissingInputError, OptionError
from sarship.core.progress import logger

#: The URL templates of each provider: the current location, then that of older days.
PROVIDER_URLS = {
    "noaa": (
        "https://noaaocm.blob.core.windows.net/ais/csv2/csv{0:%Y}/ais-{0:%Y-%m-%d}.csv.zst",
        "https://coast.noaa.gov/htdata/CMSP/AISDataHandler/{0:%Y}/AIS_{0:%Y_%m_%d}.zip",
    ),
    "dma": (
        "https://s3.eu-central-1.amazonaws.com/aisdata.ais.dk/aisdk-{0:%Y-%m-%d}.zip",
        "https://s3.eu-central-1.amazonaws.com/aisdata.ais.dk/{0:%Y}/aisdk-{0:%Y-%m-%d}.zip",
    ),
}
#: The first day at the current location. Both are tried, because providers move files.
_RELOCATION_DAYS = {"noaa": date(2024, 1, 1), "dma": date(2025, 2, 27)}
_FIRST_DAILY_DMA_LOG = date(2024, 3, 1)


def download_daily_log(provider: str, day: date) -> Path | None:
    """Return the cached log of a UTC day, or None with a warning if it is not published.

    Raises:
        OptionError: If the provider has only a monthly archive for `day`.
        RemoteAccessError: If the download fails.
    """
    from sarship.sources.download import download_to_cache
    from sarship.sources.transport import AccessDeniedError

    urls = [template.format(day) for template in PROVIDER_URLS[provider]]
    if provider == "dma" and day < _FIRST_DAILY_DMA_LOG:
        monthly_url = urls[1].replace(f"{day}", f"{day:%Y-%m}")
        raise OptionError(
            f"--ais dma has daily logs from {_FIRST_DAILY_DMA_LOG}, not for {day}; download the "
            f"whole month from {monthly_url}, and give that day's file to --ais"
        )
    for url in urls if day >= _RELOCATION_DAYS[provider] else reversed(urls):
        try:
            return download_to_cache(url, is_immutable=True)
        except MissingInputError, AccessDeniedError:  # S3 may answer 403 for a missing key
            continue
    logger.warning(
        "%s has not published its AIS log of %s yet; try again later",
        provider.upper(),
        day,
    )
    return None
