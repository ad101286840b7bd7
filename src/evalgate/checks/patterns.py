"""Users' regular expressions, in Python's or JavaScript's syntax, under a time limit."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from evalgate.base.values import as_text, shorten
from evalgate.checks.base import Comparing, SyncCheck
from evalgate.checks.equal_text import has_typography, plain
from evalgate.checks.finding import CheckError, Finding, OutputMismatch, quoted
from evalgate.checks.subject import Subject

LIMIT_SECONDS = 1.0
MAX_REPEAT = 100_000  # the engine unrolls a repeat in memory
# Escapes are matched whole, so that an escaped backslash or bracket starts nothing.
_TOKEN = re.compile(r"\\k<(\w+)>|\\u\{([0-9a-fA-F]{1,6})\}|\\c([A-Za-z])|\\.|\[\^\](?![^\[]*\])")
_REPEAT = re.compile(r"(?<!\\)\{([0-9]+)")
_SLASHED = re.compile(r"/((?:\\.|\[[^\]]*\]|[^/\\\[])+)/([gimsu]{0,5})")
_APOSTROPHE = re.compile(r"(?<=\w)’(?=\w)")
_NAMES_CHARACTERS = re.compile(r"\\[xuUpPNr0]|\[:ascii:\]|[ !]-~")


def _from_javascript(token: re.Match[str]) -> str:
    name, code_point, control = token.groups()
    if name:
        return f"(?P={name})"
    if code_point or control:
        return f"\\U{int(code_point, 16) if code_point else ord(control) % 32:08x}"
    return r"[\s\S]" if token[0] == "[^]" else token[0]


class CompiledPattern:
    """A compiled pattern. Raises ValueError if the source is none."""

    def __init__(self, source: str) -> None:
        import regex

        self.shown = f"/{shorten(source)}/"
        self._limit = LIMIT_SECONDS
        if any(float(count) > MAX_REPEAT for count in _REPEAT.findall(source)):
            raise ValueError(f"{self.shown} repeats over {MAX_REPEAT:,} times. Use a length check.")
        try:
            self._compiled = regex.compile(_TOKEN.sub(_from_javascript, source))
        except (regex.error, RecursionError) as error:
            problem = f"{self.shown} is not a regular expression: {error}. Correct it."
            raise ValueError(problem) from None

    def finds(self, text: str) -> bool:
        """Tell whether it matches anywhere. Raises CheckError past the time limit."""
        try:
            return self._compiled.search(text, timeout=self._limit) is not None
        except TimeoutError:
            # A pattern that ran away once will again, and every trial waits while it does.
            self._limit = max(self._limit / 4, LIMIT_SECONDS / 50)
            raise CheckError(f"{self.shown} took too long. Remove its nested repeats.") from None


compiled = lru_cache(maxsize=512)(CompiledPattern)


class _Search:
    """A check's pattern. It may be written /so/i. It overlooks typography unless it names some."""

    def __init__(self, source: str) -> None:
        if "\b" in source:
            raise ValueError(
                r"the pattern holds a backspace, which is what \b means between double quotes. "
                r"Write \\b, or in YAML use single quotes."
            )
        self.source = source = _APOSTROPHE.sub("'", source)
        self._as_written = has_typography(source) or bool(_NAMES_CHARACTERS.search(source))
        self._between_slashes: CompiledPattern | None = None
        if slashed := _SLASHED.fullmatch(source):
            body, flags = slashed.groups()
            inner = "".join(f"(?{flag})" for flag in flags if flag in "ims") + body
            usual_flags = flags and flags in ("".join(sorted(set(flags))), "ig")
            if usual_flags or body.startswith("^") or body.endswith("$"):
                source = inner
            else:  # /docs/ may be a path
                self._between_slashes = CompiledPattern(inner)
        self._pattern = CompiledPattern(source)
        self.shown = self._pattern.shown

    def finds(self, text: str) -> bool:
        text = text if self._as_written else plain(text)
        found = self._pattern.finds(text)
        if not found and self._between_slashes and self._between_slashes.finds(text):
            raise OutputMismatch(
                f"{self._between_slashes.shown} matches only if its slashes are no part of it. "
                "Remove them from the pattern, or write each as [/]."
            )
        return found


_search = lru_cache(maxsize=512)(_Search)


class Regex(Comparing, SyncCheck):
    """The pattern is found in the output, or in every item of a list."""

    pattern: str | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _one_pattern(self) -> Self:
        if self.pattern and not (self.value is None and self.column is None):
            raise ValueError('"pattern" takes the place of "value" and "column". Keep one.')
        return self

    @property
    def needs_expected(self) -> bool:
        return self.pattern is None and super().needs_expected

    def prepare(self, root: Path) -> Any:
        if self.pattern:
            _search(self.pattern)
        return super().prepare(root)

    def read(self, value: Any) -> Any:
        if isinstance(value, list | dict):
            raise ValueError("a pattern is text. Put quotes around it.")
        return _search(as_text(value))

    def _pattern_for(self, subject: Subject) -> _Search:
        return _search(self.pattern) if self.pattern else self.wanted(subject)

    def slip(self, output: Any, subject: Subject) -> str:
        source = self._pattern_for(subject).source
        bare = source.removesuffix("\n")
        is_block = bare != source and bare.strip() and not bare.endswith(("\n", "\\"))
        if is_block and (pattern := _search(bare)).finds(as_text(output)):
            fix = "The pattern ends with a line end: in YAML, write |- in place of |."
            return f"did not expect a match for {pattern.shown}, got {quoted(output)}. {fix}"
        return ""

    def examine(self, output: Any, subject: Subject) -> Finding:
        pattern = self._pattern_for(subject)
        wanted = f"a match for {pattern.shown}"
        if output is None:
            raise OutputMismatch(f"expected text to search for {pattern.shown}, got null")
        items = output if isinstance(output, list) else [output]
        misses = [item for item in items if not pattern.finds(as_text(item))]
        if 0 < len(misses) < len(items):  # neither all of them match, nor none
            matching = f"{len(items) - len(misses)} of {len(items)} items match {pattern.shown}"
            raise OutputMismatch(f"{matching}; {quoted(misses[0])} does not")
        return Finding(bool(items) and not misses, wanted, quoted(output))
