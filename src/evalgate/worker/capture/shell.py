"""Splits a shell script into the commands that it could run, whichever branches it takes."""

import re
import shlex
from collections.abc import Iterator
from itertools import dropwhile

KEYWORDS = ("if", "then", "elif", "else", "fi", "while", "until", "do", "done", "!", "{", "}")
_SUBSTITUTION = re.compile(r"\$?\(\([^()`]*\)\)|[$<]\(([^()]*)\)|`([^`]*)`")
_SUBSTITUTED = re.compile(r"\$\{0:(\d+)\}")
_HERE_DOCUMENT = re.compile(r"(?sm)(?<!<)<<-? *(['\"]?)(\w+)\1([^\n]*\n)(.*?)^\t*\2$")
_QUOTED_OR_COMMENT = re.compile(r"""(\\.|'[^']*'|"(?:\\.|[^"\\])*")|(?<!\S)#.*""")
_FUNCTION = re.compile(r"(?m)(?:^|(?<=;))[ \t]*(?:function +([\w-]+)(?: *\(\))?|([\w-]+) *\(\))")
_ARITHMETIC = re.compile(r"(?m)(^|[;&|] *|\b(?:if|while|do|then) +) *\$\{0:\}")
_OWN_FOLDER = re.compile(r'\$\(dirname (?:-- )?"?\$(?:0|\{0\}|\{BASH_SOURCE(?:\[0\])?\})"?\)')
_FULL_PATH = re.compile(r'\$\(cd "?([\w./-]+)"? && pwd\)')
_OPERATORS = "();|&\n<>"


class Script:
    """A script's text, and the names of the `functions` that it defines."""

    def __init__(self, text: str, folder: str = "") -> None:
        """`folder` is where its file lies, if it has one."""
        text = _HERE_DOCUMENT.sub(_without_document, text.replace("\\\n", " "))
        text = _QUOTED_OR_COMMENT.sub(r"\1", text)
        if re.fullmatch(r"[\w./-]+", folder):
            text = _FULL_PATH.sub(r"\1", _OWN_FOLDER.sub(folder, text))
        self.functions = {long or short for long, short in _FUNCTION.findall(text)}
        self._substitutions: list[str] = []
        text, found = _FUNCTION.sub("", text), 1
        while found:
            text, found = _SUBSTITUTION.subn(self._set_aside, text)
        self._text = text

    def _set_aside(self, found: re.Match[str]) -> str:
        """Leave a variable whose value is unknown. Arithmetic can hold earlier substitutions."""
        if found.lastindex is None:
            return " ".join(["${0:}", *(m[0] for m in _SUBSTITUTED.finditer(found[0]))])
        self._substitutions.append(found[found.lastindex])
        return f"${{0:{len(self._substitutions) - 1}}}"

    def commands(self) -> Iterator[list[str]]:
        """Yield the words of each command, in order. Raises ValueError for what cannot be read."""
        return self._commands(self._text)

    def _commands(self, text: str) -> Iterator[list[str]]:
        if "$(" in text:
            raise ValueError("a substitution is not closed")
        lexer = shlex.shlex(_ARITHMETIC.sub(r"\1 :", text), None, True, _OPERATORS)
        lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
        words: list[str] = []
        is_target = False  # of a redirection
        awaited = ""  # ends words that are no command: a test, an array, or a pattern of `case`
        open_cases = 0
        for token in [*lexer, ";"]:
            for number in _SUBSTITUTED.findall(token):
                if int(number) < len(self._substitutions):
                    yield from self._commands(self._substitutions[int(number)])
            is_word = bool(token.strip(_OPERATORS)) or not token
            if token == "esac" and open_cases and not words:
                awaited, open_cases = "", open_cases - 1
            elif awaited:
                if token == awaited or (not is_word and awaited in token):
                    awaited = ")" if open_cases and ";;" in token else ""
            elif is_word:
                words = [*dropwhile(KEYWORDS.__contains__, words + [token] * (not is_target))]
                is_target = False
                if words == ["[["]:
                    words, awaited = [], "]]"
                elif words[:1] == ["case"] and words[2:] == ["in"]:
                    words, awaited, open_cases = [], ")", open_cases + 1
            elif not (is_target := bool(re.fullmatch(r"&?[<>]+[&|]?", token))):
                starts_array = words and words[-1].endswith("=") and token.strip() == "("
                if starts_array or (open_cases and re.search(";[;&]", token)):
                    awaited = ")"
                yield words
                words, is_target = [], token.endswith(("<", ">"))
        if awaited or open_cases:
            raise ValueError("a bracket or a case is not closed")


def _without_document(found: re.Match[str]) -> str:
    """Of a here-document's text, only the substitutions run, and none if its name is quoted."""
    runs = not found[1] and re.search(r"\$\(|`", found[4])
    return found[3] + (': "{}"'.format(re.sub(r'["\\]', "", found[4])) if runs else "")
