"""Tells secrets from harmless text: by a variable's name, by their place, and by their shape."""

import base64
import json
import os
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

# In the name of a header or a variable that a user passes on, any of these suggests a secret.
SECRET_WORD = re.compile(r"key|token|secret|passw|credential|auth|cookie", re.IGNORECASE)

# Names are matched in lower case, with `_` between their words.
_PASSWORD_NAME = re.compile(r"(pass(word|wd|phrase|code)|(^|_|db|ssh|smtp)pass|(_|db)pwd?)_?\d*$")
_KEY_NAME = re.compile(
    r"((^|_|api|access|secret|private|auth|app|account|license|master)key|token|secret"
    r"|credentials?|authorization|cookie|secret_key_base|_pat|api_?keys)_?\d*$"
)
# These hold a secret as often as a setting, so the value decides.
_DOUBTFUL_NAME = re.compile(
    r"(cache|sort|partition|primary|foreign|hash|range|row|index|lookup|input|output|memory|state"
    r"|context|message|history|text|bos|eos|pad|unk|sep|mask|stop|start|end)_(key|token)$"
)
_SUGGESTIVE_NAME = re.compile(
    r"passw|secret|credential|(key|token)s?(_|$)"
    r"|(^|_)(pass|pwd|pat|auth|creds?|jwt|bearer|salt|pepper|sig|signature|sk|cookies?)(_|$)"
)
_HARMLESS_NAME = re.compile(
    r"^pwd$|(^|_)(public|publishable)_|_(file|path|dir|sock|url|uri|endpoint|host|domain|name|user"
    r"|id|arn|env|model|type|method|algorithm|version|region|header|prefix|pattern|regex|at)$"
)
# Defaults that everyone knows protect nothing, and they are ordinary words in a conversation.
_PLACEHOLDERS = frozenset(
    {"password", "postgres", "changeme", "placeholder", "disabled", "required", "optional"}
    | {"undefined", "localhost", "development", "production", "redacted", "[redacted]"}
)

_USER_INFO = re.compile(r"://([^\s/:@]*)(?::(?!\d+[/,]|[$<{])((?:(?!://)\S)+))?@")
_SETTING = re.compile(r"(?<![\w-])([A-Za-z][\w-]{1,60})(=|[\"']?: *)[\"']?([^\s;&,\"']+)")
_SCHEME = re.compile(r"\b(?:bearer|basic|token) +([\w.~+/=-]+)", re.IGNORECASE)

# Every look ahead is bounded, so that a long, repetitive output cannot take quadratic time.
_TOKEN = r"(?=[\w-]{0,64}[0-9A-Z])[\w-]{20,}"
_RANDOM = r"(?=[\w.~+/%-]{0,64}[0-9])(?=[\w.~+/%-]{0,64}[A-Za-z])[\w.~+/%-]{15,}[\w~+/%-]=*"
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"  # of a word, or after an escape
_DASHED = ("sk", "xai", "pplx", "glpat", "xox[abeprs]", "xapp")
_UNDERSCORED = ("gh[pousr]", "github_pat", "[sr]k_live", "[sr]k_test", "whsec", "pcsk", "lsv2")
_SHORT_UNDERSCORED = ("hf", "gsk", "npm", "r8")

# Each shape's secret is its last group. `SHAPE_HINT` must match wherever one of these does.
SHAPES = rf"""(?xsa)
      (-----BEGIN[A-Z ]*\ PRIVATE\ KEY[A-Z ]*-----
        (?:(?:(?!-----).){{0,20000}}-----END[A-Z ]+-----|(?:(?:\s|\\[nr])+[A-Za-z0-9+/=]{{16,}})+))
    | ://[^\s/:@"]*:(?![$<{{*\[])([^\s/"?\#]+)@
    | {_START}(?:
        ((?:{"|".join(_DASHED)})-(?![a-z0-9]{{1,12}}(?:-[a-z0-9]{{1,12}}){{0,9}}(?![\w-])){_TOKEN}
          | (?:{"|".join(_UNDERSCORED)})_{_TOKEN}
          | (?:{"|".join(_SHORT_UNDERSCORED)})_[A-Za-z0-9]{{30,}}
          | A[KS]IA[A-Z0-9]{{16}}(?![A-Za-z0-9])
          | AIza[\w-]{{35}}
          | eyJ[\w-]{{8,500}}+\.eyJ[\w-]{{8,}}\.[\w-]{{8,}})
      | [Bb]earer\ ({_RANDOM}|[A-Za-z]{{24,}})
      | Basic\ ((?=[A-Za-z0-9+/]+[0-9=]|(?:[a-z0-9+/]*[A-Z]){{4}})
          (?:[A-Za-z0-9+/]{{4}}){{2,}}[A-Za-z0-9+/]{{2}}[A-Za-z0-9+/=]{{2}})(?![\w+/=])
      )
    | (?:[Aa]pi[_-]?[Kk]ey|API_KEY|(?:access|auth|refresh)_token|client_secret|access_key)
        \\?["']?\ ?[:=]\ ?\\?["']?({_RANDOM})
    | [?&](?:key|token|sig)=({_RANDOM})
    | [?&;](?:[Pp]assword|PWD|[Pp]wd|AccountKey)=(?![$<{{*\[])([^\s&;"'\\]+)
    """
# A first look at text or JSON, which may match too much. It has no lookaround, so that an engine
# that never backtracks can run it.
SHAPE_HINT = "|".join(
    [
        f"(?:{'|'.join(_DASHED)})-[A-Za-z0-9_-]{{20}}",
        f"(?:{'|'.join(_UNDERSCORED + _SHORT_UNDERSCORED)})_[A-Za-z0-9_-]{{20}}",
        "-----BEGIN|A[KS]IA|AIza|eyJ|[Bb]earer |Basic ",
        '://[^ /"]*@',
        "pi[_-]?[Kk]ey|API[_-]?KEY|(?:ess|uth|esh)_token|client_secret|access_key",
        "ESS_KEY|(?:ESS|UTH|ESH)_TOKEN|CLIENT_SECRET",
        "(?:[Kk]ey|token|sig|assword|wd|PWD)=",
    ]
)


def secrets_in(name: str, value: str) -> Iterator[str]:
    """Yield the secrets that a variable holds: its value, or the credentials inside it."""
    value = value.strip()
    if _is_secret(name, value):
        yield value
        # A list of keys is used one at a time, and a key file is printed line by line.
        yield from (part for part in re.split(r"[\s,]+", value) if looks_random(part))
    for user, password in _USER_INFO.findall(value):
        token = user if looks_random(user) and len(user) >= 20 else ""
        yield from (password, unquote(password), token)
    if "://" in value and "hook" in f"{name} {value[:40]}".lower():
        yield from filter(looks_random, value.split("/")[-1:])
    for setting, sign, text in _SETTING.findall(value):
        named = _is_secret(setting, text) or (setting == "code" and "://" in value)
        is_password = sign == "=" and _PASSWORD_NAME.search(f"_{_words(setting)}")
        if is_password or (named and looks_random(text)):
            yield from (text, unquote(text))
    yield from filter(looks_random, _SCHEME.findall(unquote(value)))


def _is_secret(name: str, value: str) -> bool:
    words = _words(name)
    if _HARMLESS_NAME.search(words) or (value.startswith("/") and os.path.exists(value)):  # noqa: PTH110
        return False
    if _PASSWORD_NAME.search(words) or _KEY_NAME.search(words):
        return not _DOUBTFUL_NAME.search(words) or looks_random(value)
    return bool(_SUGGESTIVE_NAME.search(words)) and looks_random(value)


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[-. ]", "_", name).lower()


def looks_random(value: str) -> bool:
    """Tell a generated value from a word, a number, a phrase or an address."""
    if len(value) < 10 or re.search(r"\s|://", value) or not re.search("[A-Za-z]", value):
        return False
    return bool(re.search("[0-9]", value)) or len(re.findall("[a-z][A-Z]", value)) > 3


def can_be_masked(value: str) -> bool:
    """Masking a short word, such as the placeholder "dummy", would damage ordinary text."""
    if len(value) >= 8:
        return value.lower() not in _PLACEHOLDERS and len(set(value)) > 1
    return len(value) >= 6 and bool(re.search("[A-Za-z]", value) and re.search("[0-9]", value))


def spellings(secret: str) -> set[str]:
    """Return a secret as typed, and as a URL, JSON, `repr` or base64 would spell it."""
    data = secret.encode(errors="replace")
    found = {secret, quote(data), quote(data, safe=""), quote_plus(data)}
    found |= {re.sub("%[0-9A-F]{2}", lambda code: code[0].lower(), each) for each in found}
    escaped = {json.dumps(secret, ensure_ascii=plain)[1:-1] for plain in (True, False)}
    escaped |= {repr(secret)[1:-1], repr(f'{secret}"')[1:-2], repr(data)[2:-1]}
    escaped |= {json.dumps(each)[1:-1] for each in escaped} | {secret.replace("/", r"\/")}
    for shift in range(3) if len(data) >= 8 else ():
        # Only the characters that do not depend on what stands around the secret.
        inside = slice((shift * 8 + 5) // 6, (shift + len(data)) * 8 // 6)
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            found.add(encode(bytes(shift) + data)[inside].decode())
    return found | escaped


def pattern_for(spelling: str) -> str:
    """Return a pattern that finds a secret. A word or number must stand alone."""
    escaped = re.escape(spelling)
    if len(spelling) < 16 and spelling.isdigit():
        return rf"{_START}(?<![0-9]\.){escaped}(?![A-Za-z0-9]|\.[0-9])"
    if len(spelling) < 8 or (len(spelling) < 12 and spelling.isalpha()):
        return rf"{_START}{escaped}(?![A-Za-z0-9])"
    return escaped
