"""Graded likeness of an output to a reference text."""

from collections import Counter
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from evalgate.checks.base import DEFAULT_THRESHOLD, Comparing, Share, SyncCheck
from evalgate.checks.equal_text import plain
from evalgate.checks.finding import CheckError, Finding, quoted
from evalgate.checks.subject import Subject

MAX_PAIRS = 10**10  # of characters: edit distance takes time in proportion
# In scripts that put no spaces between words, each letter counts as a word, with its marks.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = rf"(?V1)[[{_UNSPACED}]--\p{{P}}]\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]+"


class _Graded(Comparing, SyncCheck):
    threshold: Share = DEFAULT_THRESHOLD

    def graded(self, score: float, measure: str, wanted: Any, output: Any) -> Finding:
        score = round(score, 12)  # 1 - 0.3 must reach 0.7
        bound = f"{measure} of {self.threshold:g} or more to {quoted(wanted, 40)}"
        return Finding(
            score >= self.threshold, bound, f"{score:.3g} for {quoted(output, 40)}", score
        )


class EditDistance(_Graded):
    """One minus the Levenshtein distance, as a share of the longer text, reaches the threshold."""

    def examine(self, output: Any, subject: Subject) -> Finding:
        from rapidfuzz.distance import Levenshtein

        wanted, got = plain(self.wanted(subject)).strip(), plain(output).strip()
        if len(wanted) * len(got) > MAX_PAIRS:
            raise CheckError("the texts are too long for an edit distance. Use rouge.")
        score = Levenshtein.normalized_similarity(wanted, got)
        return self.graded(score, "a similarity", wanted, got)


@cache
def _stemmer() -> Callable[[str], str]:
    from snowballstemmer.porter_stemmer import PorterStemmer

    stem = PorterStemmer().stemWord
    return lru_cache(maxsize=50_000)(lambda word: stem(word) if 3 < len(word) < 40 else word)


@cache
def _word_finder() -> Callable[[str], list[str]]:
    import regex  # unlike re, it knows scripts and combining marks

    return regex.compile(_WORD).findall


def _stems(text: Any) -> Counter[str]:
    return Counter(map(_stemmer(), _word_finder()(plain(text, ignore_case=True))))


class Rouge(_Graded):
    """The ROUGE-1 F1 of stemmed words reaches the threshold."""

    def prepare(self, root: Path) -> Any:
        _stemmer()
        return super().prepare(root)

    def read(self, value: Any) -> Any:
        if not (stems := _stems(value)):
            raise ValueError(f"{quoted(value)} has no words to compare. Use equals.")
        return value, stems

    def examine(self, output: Any, subject: Subject) -> Finding:
        (text, wanted), got = self.wanted(subject), _stems(output)
        score = 2 * (wanted & got).total() / (wanted.total() + got.total())
        return self.graded(score, "a ROUGE-1", text, output)
