"""Reads which label an output chose. Where it names several, or denies one, nothing is guessed."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

from evalgate.base.values import as_text
from evalgate.checks.answer_marks import RETRACTION, boxed
from evalgate.checks.equal_text import plain
from evalgate.checks.json_values import parsed
from evalgate.trials.confusion import label_key

_NOUNS = "answer|label|category|choice|class|classification|intent|sentiment|verdict|prediction"
_KEY = re.compile(rf"(?:final|predicted)?[ _]?(?:{_NOUNS}|option)", re.IGNORECASE)
_DECLARATION = re.compile(
    rf"(?P<final>\bfinal )?(?:\b(?:{_NOUNS}|(?:correct|best|right) option)\"?"
    r"(?: ?[:=]| (?:is|(?:would|should|must) be)\b:?| -(?= ))"
    r"|\bI(?:'d| would| will|'ll)? (?:choose|pick|select|go with)\b:?"
    r"|\b(?:classif(?:y|ied)|categori[sz]ed?|label(?:l?ed)?) (?:\w+ ){0,2}?as\b:?"
    r"|(?:答案|答え|정답)(?:[是は은为]:?|:))\s*",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(
    r"\b(?:so|therefore|thus|hence),? (?:it's |it is )?|(?=\boption \S+ is (?:the )?correct)",
    re.IGNORECASE,
)
_TAGGED = re.compile(rf"<({_NOUNS})>([^<]*)</\1>", re.IGNORECASE)
_DRESSING = re.compile(
    r"[*`$]|\\(?:text|math)[a-z]*|\\[()]|(?<!\w)_+|_+(?!\w)|(?m:^ *(?:#+|>|-) +)"
)
_OPENING = re.compile(r"""[\s"'(\[{<「]*(?:(?:option|choice|letter) +[("']*)?""", re.IGNORECASE)
_CLOSING = "\"')]}>」"
_DOUBT = re.compile(
    r"\b(?:not|no|never|neither|nor|cannot|non|wrong|incorrect|false|unlikely|unsure|if|whether"
    r"|anything but|lack\w*|less|nothing to do|unrelated|irrelevant|unlike|instead of"
    r"|unless|maybe|might|either|except|without|than|rul\w+ out|hardly|far from)\b|n't\b|\?",
    re.IGNORECASE,
)
_DENIED = re.compile(
    r"(?:(?!\b(?:because|since|while|whereas)\b|, as\b)[^.!?\n]){0,40}?"  # not in another clause
    r"\b(?:is|are|be|seems)(?:n't| not)? (?:wrong|incorrect|false|unlikely)\b"
    r"|\W*(?:\?|(?:is|does)(?:n't| not)\b|(?:no|false|wrong|incorrect)\W*$)",
    re.IGNORECASE,
)
_ENDS_LABEL = re.compile(
    r"\s*(?:$|[.!;](?!\w)|[。:(—]|-\s|,? ?(?:because|since|as|which)\b"
    r"|is (?:the )?(?:correct|right|best|answer)\b|です|입니다)",
    re.IGNORECASE,
)
_ALTERNATIVE = re.compile(
    r"[\s,;(]*(?:(?:and/or|or|and|but|also|maybe|possibly)\b\s*|[/&|,;]\s*)+"
    r"(?:it(?:'s| is) (?:actually |really )?)?"
)
_HEDGE = re.compile(r"[\s,;(]*(?:or|and/or)\b", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?。]\s|\n")
_PHRASE = re.compile(
    r"[\w+#/&'-]+(?:[ .][\w+#/&'-]+){0,3}?(?=[\"')\]}]*\s*(?:$|\.(?![0-9])|[!:(,]|-\s))"
)
_ONE_WORD = re.compile(rf"((?:{_NOUNS}) ?[:=] *)?([\w-]+) *(?:$|[.(—]|-\s)", re.IGNORECASE)
# A list's first number, and a name's initial, look like a label with its full stop.
_ITEM = re.compile(r"(?m)^([0-9]{1,2})[.)] +(?=\S)")
_FIRST_STEP = re.compile(
    r"\A[1AaIi][.)] +(?=(?:first(?:ly)?,|first,? (?:we|I|let)|to (?:start|begin)|let(?:'s| us| me)"
    r"|(?:start|begin) (?:by|with)|we (?:need|first|must))(?!\w))",
    re.IGNORECASE,
)
_INITIAL = re.compile(  # the species are a last resort, for a case that shows no options
    r"[A-Z]\. (?:[A-Z]\. \w|(?:elegans|coli|aureus|subtilis|difficile|albicans|melanogaster|pylori"
    r"|cerevisiae|thaliana|sapiens|rerio|rex)\b"
    r"|[a-z]{4,}(?:,[^,]*,)? (?:is|are|was|were|has|have|can)\b"
    r"(?! (?:the )?(?:correct|right|best|answer)))"
)
_SPACED = "0-9A-Za-z_À-ӿ"
_ASIDES = {"reason", "reasoning", "explanation", "rationale", "note", "confidence", "sure", "ok"}
_FILLERS = {*_ASIDES, "okay", "yes", "hmm", "well", "certainly", "understood", "thanks", "analysis"}
_LONGEST = 20_000  # of a longer output, only the two ends are read


def bare_label(text: str) -> str:
    """Return an expected label without the brackets or the full stop around a letter."""
    letter = re.fullmatch(r"\(?([A-Za-z])[).]", text := text.strip())
    return letter[1] if letter else text


class LabelReader:
    """Reads outputs for one set of labels, each given with the text that it stands for, if any.

    Unless the set is `complete`, a short phrase where a label belongs counts as another label.
    """

    def __init__(self, options: tuple[tuple[str, str], ...], complete: bool) -> None:
        self.letters = all(len(name) == 1 and name.isalpha() for name, _ in options)
        self.texts = {name.upper(): text for name, text in options if text}
        self._complete = complete
        self._names = {_key(text): name for name, text in options if _key(text)}
        # As `settled` writes an option that starts with an initial.
        self._names |= {_key(t.replace(". ", ".", 1)): n for n, t in options if t[1:3] == ". "}
        self._names |= {_key(name): name for name, _ in options}
        spellings = sorted(self._names, key=len, reverse=True)
        any_one = "|".join(re.escape(key).replace(r"\ ", "[ _-]") for key in spellings)
        # In Chinese and Japanese, a label touches the words around it.
        self._label = re.compile(
            rf"(?<![{_SPACED}'-])(?:{any_one})(?![{_SPACED}+#]|[-'.][{_SPACED}]|-(?!\s))",
            re.IGNORECASE,
        )

    def named(self, text: str) -> str | None:
        """Return the label that the text wholly is."""
        return self._names.get(_key(text))

    def chosen(self, output: Any) -> list[str]:
        """Return the labels that the output gives as its answer: one, unless it is unclear.

        The first of these that it has decides: a final answer, declared answers, lines that start
        with a label, and labels that it mentions.
        """
        value = parsed(output)
        if isinstance(value, Mapping):
            answers = [v for k, v in value.items() if len(value) == 1 or _KEY.fullmatch(str(k))]
            return _distinct(label for answer in answers for label in self.chosen(answer))
        if isinstance(value, list):
            return _distinct(label for item in value for label in self.chosen(item) or ["?"])
        text = plain(as_text(output)).strip()
        if whole := self.named(text):
            return [whole]
        if len(text) > _LONGEST:
            text = f"{text[: _LONGEST // 2]}\n…\n{text[-_LONGEST // 2 :]}"
        if (box := boxed(text)) is not None:
            return self._at_start(_DRESSING.sub("", box))
        text = _DRESSING.sub("", _TAGGED.sub(r"\nfinal answer: \2\n", text))
        text = self._unnumbered(text)
        lines = [line.strip() for line in text.splitlines() if line.strip()]
        labels = self._in_prose(text, lines)
        return [] if len(labels) == 1 and self._is_taken_back(labels[0], text) else labels

    def _unnumbered(self, text: str) -> str:
        """Take the numbers off a list of steps."""
        if _ITEM.findall(text)[:2] == ["1", "2"]:
            return _ITEM.sub("… ", text)
        return _FIRST_STEP.sub("… ", text)

    def _in_prose(self, text: str, lines: list[str]) -> list[str]:
        if (declared := self._declared(text, lines)) is not None:
            return declared
        starting = _distinct(label for line in lines for label in self._starting(line, lines))
        if starting:  # but a lone one deep in the text is an item of a list, and no answer
            ends = (*lines[:1], lines[-1], *(b for a, b in pairwise(lines) if a.endswith(":")))
            return starting if any(self._starting(line, lines) for line in ends) else []
        if lines and (self.letters or self._complete):
            last = lines[-1]
            rests = (last[marker.end() :] for marker in _CONCLUSION.finditer(last))
            concluded = _distinct(label for rest in rests for label in self._at_start(rest))
            if concluded and not _DOUBT.search(self._label.sub("", last)):
                return concluded
        return self._mentioned(text) if self._complete and not self._has_stray(lines) else []

    def _has_stray(self, lines: list[str]) -> bool:
        """Tell whether it answers with a word that is no label. It then only mentions the rest."""
        opening = ((at, _ONE_WORD.match(line)) for at, line in enumerate(lines))
        words = (found[2] for at, found in opening if found and (found[1] or not at))
        return any(not (self.named(w) or w.lower() in _FILLERS or w.isdigit()) for w in words)

    def _is_taken_back(self, label: str, text: str) -> bool:
        """Tell whether the text has second thoughts after it last names the label."""
        named = [
            (self.named(m[0]), m.end()) for m in self._label.finditer(text) if m[0] not in "aiI"
        ]
        end = max((end for name, end in named if name == label), default=0)
        if not RETRACTION.search(text, end):
            return False
        return not (self.letters or self._complete) or any(at > end for _, at in named)

    def _declared(self, text: str, lines: list[str]) -> list[str] | None:
        """Return what follows "Answer:" and its like, or None if nothing does."""
        found: list[str] = []
        final = None
        for marker in _DECLARATION.finditer(text):
            if _DOUBT.search(re.split(r"[.!?,;:]\s|\n", text[: marker.start()][-80:])[-1]):
                continue
            rest = text[marker.end() : marker.end() + 400].partition("\n")[0]
            labels = self._at_start(rest)
            final = labels if marker["final"] else final
            found += labels
        if final is not None or not found:
            return final
        # A model that answers and then goes on to invent more examples has given several.
        is_bare = self.named(lines[0]) or re.fullmatch(r"[\w-]+", lines[0])
        return _distinct([*(self._starting(lines[0], lines) if is_bare else ()), *found])

    def _starting(self, line: str, lines: list[str]) -> list[str]:
        labels = self._at_start(line)
        if len(lines) > 1 and labels and not self.named(labels[0]):
            is_prose = line.endswith((".", "!", ":")) or labels[0].lower() in _ASIDES
            return [] if is_prose else labels
        return labels

    def _at_start(self, text: str) -> list[str]:
        """Return the label that a text opens with, and any that it offers beside it."""
        text = text[:300]
        start = 0 if self._label.match(text) else _end_of(_OPENING, text)
        if not (label := self._label.match(text, start)):
            other = None if self.letters else _PHRASE.match(text, start)
            return [other[0]] if other and not self._complete else []
        name, rest = self.named(label[0]) or label[0], text[label.end() :].lstrip(_CLOSING)
        if len(label[0]) == 1 and _INITIAL.match(text, start) and not self._opens(rest[2:], name):
            return []
        if (more := _ALTERNATIVE.match(rest)) and (others := self._at_start(rest[more.end() :])):
            return _distinct([name, *others])
        if _DENIED.match(rest) or _HEDGE.match(rest):
            return []
        is_short = len(label[0]) == 1 or label[0].lower() in ("yes", "no")
        is_marked = is_short and text[label.end() :].startswith((")", "]", ","))
        if not (is_marked or _ENDS_LABEL.match(rest) or self.named(rest) == name):
            other = None if self.letters or self._complete else _PHRASE.match(text, start)
            return [other[0]] if other and not self.named(other[0]) else []
        beside = re.findall(r"(?:^|\s)\(?([A-J])\)\s", rest) if self.letters else []
        meant = self.named(rest.lstrip(" .:-"))  # as in "A) Lyon"
        return _distinct(filter(None, [name, meant, *map(self.named, beside)]))

    def _opens(self, text: str, name: str) -> bool:
        """Tell whether a text starts with the words that a label stands for."""
        label = self._label.match(text)
        return bool(label and self.named(label[0]) == name)

    def _mentioned(self, text: str) -> list[str]:
        """Return the labels in running text, or none if the sentence around one casts doubt."""
        found = []
        for sentence in _SENTENCE_END.split(text.replace("?", "??")):
            labels = list(self._words_in(sentence))
            if labels and _DOUBT.search(self._label.sub("", sentence)):
                return []
            found += labels
        return _distinct(found)

    def _words_in(self, sentence: str) -> Iterator[str]:
        for label in self._label.finditer(sentence):
            # As an ordinary word, "a" or "no" says nothing about the choice.
            if len(label[0]) > 1 and label[0].lower() != "no":
                yield self.named(label[0]) or label[0]


def _key(text: str) -> str:
    return label_key(plain(text))


def _end_of(pattern: re.Pattern[str], text: str) -> int:
    return found.end() if (found := pattern.match(text)) else 0


def _distinct(labels: Iterable[str]) -> list[str]:
    return list({label_key(label): label for label in labels}.values())
