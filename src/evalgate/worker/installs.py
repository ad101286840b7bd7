"""Packages that were copied into an environment from a local path, as by `pip install .`."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from evalgate.base.errors import UsageError

_LAYOUTS = ("", "src", "lib", "python")


def local_installs(site_packages: Iterable[Path]) -> dict[str, Path]:
    """Map each such top-level package or module to the folder or wheel that it came from."""
    found = dict(pair for folder in site_packages for pair in _installs(folder))
    found.pop("evalgate", None)
    return found


def sources_of(name: str, folders: Iterable[Path]) -> Iterator[Path]:
    """Yield the files below these folders that could be a module's source."""
    for stem in (f.joinpath(sub, *name.split(".")) for f in folders for sub in _LAYOUTS):
        yield from filter(Path.is_file, (stem / "__init__.py", Path(f"{stem}.py")))


def stale_copy(name: str) -> UsageError:
    """Return the error for an installed module of the project whose source is gone."""
    return UsageError(
        f'"{name}" is in the installed copy of this project, but not in its source, so older code '
        "would run. If it was renamed, mend what refers to it. Or install with `pip install -e`."
    )


def _installs(site_packages: Path) -> Iterator[tuple[str, Path]]:
    for path in site_packages.glob("*.dist-info/direct_url.json"):
        origin, record = json.loads(path.read_bytes()), path.with_name("RECORD")
        url, is_editable = origin.get("url", ""), origin.get("dir_info", {}).get("editable")
        if url.startswith("file://") and not is_editable and record.is_file():
            source = Path(unquote(url.removeprefix("file://"))).resolve()
            for line in record.read_text(errors="replace").splitlines():
                if (file := line.partition(",")[0]).endswith(".py") and file[0] != ".":
                    yield file.partition("/")[0].removesuffix(".py"), source
