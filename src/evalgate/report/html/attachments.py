"""Cases' pictures and PDFs, read from disk for the page, each once and within a limit."""

import base64
import hashlib
from pathlib import Path

from evalgate.base.files.text import MEGABYTE
from evalgate.report.html.text import one_line
from evalgate.trials.calls import Attachment

_ROOM = 12 * MEGABYTE
_LARGEST = 3 * MEGABYTE
_SHOWN = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


class PageFiles:
    """`data` holds the data URL of each file that is shown, by its digest."""

    def __init__(self) -> None:
        self.data: dict[str, str] = {}
        self._room = _ROOM

    def entry(self, file: Attachment) -> dict[str, str]:
        """Return the file's name, and its digest if it is shown or else why it is not."""
        name = one_line(Path(file.path).name or file.url.partition("?")[0])
        why = "" if file.digest in self.data else self._add(file)
        return {"name": name, "why": why} if why else {"name": name, "digest": file.digest}

    def _add(self, file: Attachment) -> str:
        if not file.path or file.media_type not in _SHOWN:
            return "not shown: the page fetches nothing"
        path = Path(file.path)
        try:
            if not path.is_file():
                return "not shown: the file is gone"
            if (size := path.stat().st_size) > min(self._room, _LARGEST):
                return "not shown, to keep the page small"
            content = path.read_bytes()
        except OSError:
            return "not shown: the file cannot be read"
        # This also keeps a trace from putting any other file of this machine on the page.
        if hashlib.sha256(content).hexdigest() != file.digest:
            return "not shown: the file has changed since this run"
        self._room -= size
        self.data[file.digest] = (
            f"data:{file.media_type};base64,{base64.b64encode(content).decode()}"
        )
        return ""
