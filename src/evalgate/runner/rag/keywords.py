"""Text as the keyword index sees it."""

import unicodedata

import regex

MAX_TERMS = 200
# Chinese, Japanese and Thai put no spaces between words, and Korean joins particles to them.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー]+")
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_STOP_WORDS = frozenset(
    "a an and are as at be by can do does for from how i in is it my of on or that the this to "  # noqa: SIM905
    "was we what when where which who why with you".split()
)


def searchable(text: str) -> str:
    """Unfold ligatures and the like, and spell unspaced scripts as overlapping pairs."""
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: _pairs(run[0]), unicodedata.normalize("NFKC", text))


def _pairs(run: str) -> str:
    return f" {' '.join(run[i : i + 2] for i in range(max(1, len(run) - 1)))} "


def query_terms(query: str) -> list[str]:
    """Return the query's words, each quoted so that none is read as FTS5 syntax."""
    words = list(dict.fromkeys(_WORD.findall(searchable(query).lower())))
    telling = [word for word in words if word not in _STOP_WORDS] or words
    # A lone character of an unspaced script is indexed as the start of a pair.
    return [
        f'"{word}"*' if len(word) == 1 and _UNSPACED.match(word) else f'"{word}"'
        for word in telling[:MAX_TERMS]
    ]
