"""Tells whether the pages in which a service's API returned a list are all there."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from evalgate.spec.base import snake_case

_TOTALS = ("total_items", "total_count", "total")
_NEXT = ("has_more", "has_next_page", "next_cursor", "next_page_token", "next_page", "cursor")


class _Page(NamedTuple):
    file: str
    items: int
    total: int | None  # of all pages
    pages: int | None
    is_last: bool


class Pages:
    """Counts the pages of each export, which may lie in several files."""

    def __init__(self) -> None:
        self._exports: dict[Any, list[_Page]] = {}

    def add(self, document: Mapping[str, Any], key: str, items: int, file: str) -> None:
        """Count a file whose `key` lists this many items, if its other keys say it is a page."""
        facts: dict[str, Any] = {}
        for part in (document, *map(document.get, ("meta", "pagination"))):
            facts |= snake_keys(part)
        pages = _count(facts.get("total_pages"))
        onward = [facts[name] for name in _NEXT if name in facts]
        if {"next", "previous"} <= facts.keys():  # only there is `count` that of all pages
            onward, facts["total"] = [facts["next"]], facts.get("count")
        if (pages or 0) > 1 or onward:
            total = next(filter(None, (_count(facts.get(name)) for name in _TOTALS)), None)
            is_last = bool(onward) and not onward[0]
            data_set = snake_keys(document[key][0]).get("dataset_id") if items else None
            page = _Page(file, items, total, pages, is_last)
            self._exports.setdefault((key, str(data_set), total), []).append(page)

    def partial(self) -> tuple[str, str] | None:
        """Return a file of an export that lacks pages, and how much of it there is; or None."""
        for found in self._exports.values():
            first, items = found[0], sum(page.items for page in found)
            if first.total:
                is_whole, part = items >= first.total, f"{items:,} of {first.total:,} items"
            elif first.pages:
                is_whole, part = len(found) >= first.pages, f"{len(found)} of {first.pages} pages"
            else:
                is_whole, part = any(page.is_last for page in found), "no last page"
            if not is_whole:
                return first.file, part
        return None


def snake_keys(value: Any) -> dict[str, Any]:
    """Return a mapping with its keys in snake case. Anything else gives an empty one."""
    items = value.items() if isinstance(value, Mapping) else ()
    return {snake_case(str(key)): item for key, item in items}


def _count(value: Any) -> int | None:
    return value if type(value) is int else None
