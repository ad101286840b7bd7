"""What the page shows of a case once it is opened."""

from evalgate.report.html.attachments import PageFiles
from evalgate.report.html.case_texts import CaseTexts
from evalgate.report.html.text import excerpt, for_script
from evalgate.report.html.trial_detail import Entry, TrialDetail, entry
from evalgate.trials import Trial
from evalgate.trials.attached import readable_input, transcript

_CASE_ROOM = 60_000  # bytes, after which a trial is kept only for a new side or status
_SHARED_PROMPTS = 100


class CaseDetail:
    """Entries name their texts by number, as a trial and its repeats say much of it twice."""

    def __init__(self, prompts: dict[str, int], files: PageFiles) -> None:
        """`prompts` holds the system prompts of the whole page; their numbers are negative."""
        self._prompts, self._files = prompts, files
        self._texts = CaseTexts()
        self._case: Entry = {}
        self._trials: list[bytes] = []
        self._trials_size = 0
        self._shown: set[tuple[int, str]] = set()
        self._lacks_entries = False

    @property
    def size(self) -> int:
        """About how many bytes it takes in the page."""
        return self._texts.size + self._trials_size

    @property
    def is_cut(self) -> bool:
        """Whether a text, an event or a trial was left out."""
        return self._lacks_entries or self._texts.is_cut

    def add(self, trial: Trial, side: int, cell: int, status: str, *, saved: bool) -> None:
        """`saved` marks a snapshot's trial, which has lost its input, reasons and timing."""
        if self.size > _CASE_ROOM and (side, status) in self._shown:
            self._lacks_entries = True
            return
        self._shown.add((side, status))
        if not saved and not self._case:
            case = trial.case
            asked = readable_input(case.input, case.attachments)
            given = {"input": asked, "expected": case.expected, "vars": case.variables or None}
            given["history"] = transcript(case.history)
            self._case = {name: self._texts.add(value) for name, value in given.items()}
            self._case |= entry(files=[*map(self._files.entry, case.attachments.values())])
        detail = TrialDetail(trial, self._texts, self._system)
        encoded = for_script(entry(side=side, cell=cell) | detail.entry(saved=saved))
        self._lacks_entries |= detail.is_cut
        self._trials.append(encoded)
        self._trials_size += len(encoded)

    def to_json(self) -> bytes:
        """Return it on one line."""
        fields = for_script({"texts": self._texts.shown(), **self._case})
        return fields[:-1] + b',"trials":[' + b",".join(self._trials) + b"]}"

    def _system(self, prompt: str) -> int:
        text = excerpt(prompt)
        if text and (text in self._prompts or len(self._prompts) < _SHARED_PROMPTS):
            return -1 - self._prompts.setdefault(text, len(self._prompts))
        return self._texts.add(prompt)
