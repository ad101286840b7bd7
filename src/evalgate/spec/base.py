"""What all specifications share: strict keys, places, and errors in plain words."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic.json_schema import SkipJsonSchema

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.located import Located, place_of
from evalgate.base.values import shorten

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z])")


def _listed(value: Any) -> Any:
    values = value if isinstance(value, list | tuple) else [] if value is None else [value]
    return [str(item) if isinstance(item, int | float) else item for item in values]


# A list of texts; a single one needs no brackets.
Names = Annotated[tuple[str, ...], BeforeValidator(_listed, json_schema_input_type=str | list[str])]


@cache
def snake_case(key: str) -> str:
    """Return a camelCase key in snake_case."""
    return _WORD_START.sub("_", key).lower()


class Spec(BaseModel):
    """Frozen. Takes camelCase too, refuses unknown keys, and knows its file and line."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        use_attribute_docstrings=False,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
    )
    # Keys whose YAML numbers and booleans are kept as the user typed them.
    text_keys: ClassVar[tuple[str, ...]] = ()

    place: SkipJsonSchema[str] = Field("", exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _read_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        known = _keys(cls)
        found = {}
        for key, value in data.items():
            name = key if key in known else snake_case(str(key))
            if name not in known and cls.model_config["extra"] == "forbid":
                advice = suggest(name, known - {"place"})
                raise UsageError(f'unknown key "{key}". {advice}', place_of(data, [key]))
            if name in found:
                raise UsageError(f'"{name}" is given twice. Keep one.', place_of(data, [key]))
            if value is not None:  # `checks:` with nothing after it
                found[name] = value
        if isinstance(data, Located):
            found |= {key: data.as_typed[key] for key in cls.text_keys if key in data.as_typed}
            found["place"] = data.place()
        return found


@cache
def _keys(spec: type[Spec]) -> frozenset[str]:
    return frozenset(spec.model_fields)


S = TypeVar("S", bound=BaseModel)


def parse(spec: type[S], data: Any, place: str = "") -> S:
    """Validate data, or raise one `UsageError`. `place` serves where the data knows none."""
    with in_plain_words(data, place):
        return spec.model_validate(data)


@contextmanager
def in_plain_words(data: Any, place: str) -> Iterator[None]:
    """Turn pydantic's complaints about `data` into one `UsageError`."""
    try:
        yield
    except UsageError as error:
        raise error if place_of(data) else UsageError(str(error), place) from None
    except ValidationError as invalid:
        # Of a union's complaints, the deepest is about the form that the user meant.
        problem = max(invalid.errors(), key=lambda found: len(found["loc"]))
        keys = [key for key in problem["loc"] if isinstance(key, str) and key.isidentifier()]
        name = f'"{keys[-1]}"' if keys else "this"
        if problem["type"] == "missing":
            message = f"{name} is missing. Add it."
        elif problem["type"] == "value_error":
            message = str(problem["ctx"]["error"])
        else:
            wanted = re.sub(r" or instance of \w+", "", problem["msg"].removeprefix("Input "))
            wanted = wanted.replace("valid tuple", "list").replace("valid dictionary", "mapping")
            message = f'{name}: {wanted}, but is "{shorten(problem["input"])}".'
        raise UsageError(message, place_of(data, problem["loc"]) or place) from None
