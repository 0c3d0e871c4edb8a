"""`OutputFiles`: the files that a run writes, checked before it starts."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from sarship.core.errors import OptionError
from sarship.core.files import translate_write_errors
from sarship.outputs import chips, formats, quicklook, report
from sarship.outputs.detections import Detections
from sarship.pipeline.result_store import ResultStore
from sarship.sources.scene_source import SceneSource

type File = str | os.PathLike[str]


class OutputFiles:
    """Maps option names ("output", "report" and so on) to paths."""

    def __init__(self, paths: Mapping[str, File | None], overwrite: bool) -> None:
        self.paths = {option: Path(path) for option, path in paths.items() if path}
        self._overwrite = overwrite
        self._is_own_file: Callable[[Path], bool] = lambda _path: False
        self._record_file: Callable[[Path], None] | None = None

    @property
    def needs_backdrop(self) -> bool:
        """Whether an output shows each scene's overview."""
        has_geopackage = self.paths.get("output", Path()).suffix.lower() == ".gpkg"
        return has_geopackage or not self.paths.keys().isdisjoint(["report", "preview"])

    @property
    def default_progress_path(self) -> Path | None:
        first_path = next(iter(self.paths.values()), None)
        return first_path and Path(f"{first_path}.progress")

    def allow_updates(self, store: ResultStore, command: object) -> None:
        """Allow replacing the files that `command` wrote earlier, unless they were edited since."""
        self._is_own_file = partial(store.has_output, command)
        self._record_file = partial(store.record_output, command)

    def check_paths(
        self, sources: Sequence[SceneSource], side_files: Iterable[tuple[str, File]]
    ) -> None:
        """Raise a `SarshipError` if an output is invalid, exists or is also an input.

        `side_files` are pairs of an option name and its file.
        """
        if not self.paths:
            return
        roles = {Path(path).resolve(): f"the --{option} file" for option, path in side_files}
        roles |= {source.path.resolve(): "an input" for source in sources if source.path}
        for option, path in self.paths.items():
            if role := roles.get(path.resolve()):
                raise OptionError(f"{path} is also {role}; give --{option} another path")
            roles[path.resolve()] = f"the --{option} file"
            overwrite = self._overwrite or self._is_own_file(path)
            if option == "chips":
                names = [source.name for source in sources]
                chips.check_chip_directory(path, names, overwrite=overwrite)
            else:
                _CHECKS[option](path, overwrite=overwrite)

    def write_files(self, ships: Detections) -> None:
        for option, path in self.paths.items():
            with translate_write_errors(path):
                _WRITERS[option](ships, path, overwrite=self._overwrite or self._is_own_file(path))
            if self._record_file:
                self._record_file(path)


_CHECKS: dict[str, Callable[..., object]] = {
    "output": formats.check_output,
    "undetected": formats.check_undetected_output,
    "summary": formats.check_summary_output,
    "report": report.check_report_path,
    "preview": quicklook.check_quicklook_path,
}
_WRITERS: dict[str, Callable[..., object]] = {
    "output": Detections.write,
    "undetected": formats.write_undetected,
    "summary": formats.write_summary,
    "report": report.write_report,
    "preview": quicklook.write_quicklook,
    "chips": chips.write_chips,
}
