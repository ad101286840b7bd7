"""Indexes by name: building one, and searching it."""

import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import ignored_folder
from evalgate.runner.rag.chunks import Chunk, chunk_document, find_documents
from evalgate.runner.rag.documents import Documents
from evalgate.runner.rag.embedded import EmbeddedIndex, indexed_documents, write_index
from evalgate.runner.rag.pinecone import PineconeIndex
from evalgate.runner.tools import Toolbox
from evalgate.spec import Config
from evalgate.spec.tools import IndexSettings
from evalgate.trials import Source

DEFAULT_INDEX = "default"
_FOLDER = ".evalgate/indexes"
_NAME = re.compile(r"\w[\w.-]{0,99}")


@dataclass
class Indexed:
    """What an indexing did."""

    index: str
    store: str
    documents: int = 0
    chunks: int = 0
    notes: list[str] = field(default_factory=list)


class Retriever:
    """Builds and searches a project's indexes. A search is always of today's documents."""

    def __init__(self, root: Path, toolbox: Toolbox) -> None:
        self._root = root
        self._folder = root / _FOLDER
        self._toolbox = toolbox
        self._settings = toolbox.config.indexes
        self._embedded: dict[str, EmbeddedIndex] = {}
        self._pinecone: dict[str, PineconeIndex] = {}

    def copy_indexes(self, other_root: Path) -> None:
        """Start a revision from the working tree's indexes. `check` rebuilds those that differ."""
        if (other_root / _FOLDER).is_dir() and not self._folder.exists():
            shutil.copytree(other_root / _FOLDER, self._folder)

    def names(self) -> list[str]:
        """Return the indexes that can be searched."""
        return _names(self._root, self._toolbox.config)

    def check(self, index: str, place: str) -> None:
        """Open an index, or refuse it. One whose documents have changed is built again first."""
        name = self._existing(index, place)
        if server := self._settings_of(name).pinecone:
            self._toolbox.server(server, self._settings_of(name).place)
        elif name not in self._embedded:
            held = indexed_documents(self._path(name))
            if held and held.digest != held.today(self._root).digest:
                self._build_embedded(name, held.paths(self._root))
            self._embedded[name] = EmbeddedIndex(self._path(name), self._root)

    async def search(self, index: str, query: str, top_k: int) -> list[Source]:
        """Return up to `top_k` passages from a local or remote index, best first."""
        self.check(index, "")
        name = self._existing(index, "")
        if name in self._embedded:
            return self._embedded[name].search(query, top_k)
        return await self._remote(name).search(query, top_k) if query.strip() else []

    async def build(self, index: str, paths: Sequence[Path]) -> Indexed:
        """Make the index hold these documents and no others."""
        self._path(index)  # refuses a bad name
        if not self._settings_of(index).pinecone:
            return self._build_embedded(index, paths)
        done = Indexed(index, "pinecone")
        found = find_documents(paths, done.notes.append)
        documents = Documents.of(self._root, paths, found)
        await self._remote(index).write(list(_chunks(found, done)), documents)
        return done

    def _build_embedded(self, index: str, paths: Sequence[Path]) -> Indexed:
        done, embedder = Indexed(index, "keywords"), None
        found = find_documents(paths, done.notes.append)
        if model := self._settings_of(index).embeddings:
            from evalgate.runner.rag.embeddings import Embedder

            embedder, done.store = Embedder(model, self._root), "embeddings"
        ignored_folder(self._folder.parent)
        documents = Documents.of(self._root, paths, found)
        write_index(self._path(index), _chunks(found, done), embedder, documents)
        return done

    def close(self) -> None:
        """Close the local indexes that were opened."""
        while self._embedded:
            self._embedded.popitem()[1].close()

    def _existing(self, index: str, place: str) -> str:
        names = self.names()
        if found := _meant(index, names):
            return found
        advice = f"{suggest(index, names)} " if names else ""
        fix = f"Build it with `evalgate advanced rag index -d FOLDER --index {index}`"
        samples = ", or try the sample documents with --samples in place of -d FOLDER"
        ending = f"{fix}{samples if index == DEFAULT_INDEX else ''}."
        raise UsageError(f'there is no index "{index}". {advice}{ending}', place)

    def _path(self, index: str) -> Path:
        if not _NAME.fullmatch(index):
            raise UsageError(f'"{index}" cannot name an index. Use letters, digits, - and _.')
        return self._folder / f"{index}.sqlite"

    def _settings_of(self, index: str) -> IndexSettings:
        return self._settings.get(index) or IndexSettings()

    def _remote(self, index: str) -> PineconeIndex:
        if index not in self._pinecone:
            settings = self._settings[index]
            connection = self._toolbox.connection(settings.pinecone or "")
            self._pinecone[index] = PineconeIndex(connection, index, settings.namespace, self._root)
        return self._pinecone[index]


def documents_today(root: Path, config: Config, index: str) -> str | None:
    """Digest what a search of an index would cover now.

    It is "" if the index is not on this machine, and None if it does not say what it holds.
    """
    name = _meant(index, _names(root, config))
    if not name or (name in config.indexes and config.indexes[name].pinecone):
        return ""
    held = indexed_documents(root / _FOLDER / f"{name}.sqlite")
    return held.today(root).digest if held else None


def _names(root: Path, config: Config) -> list[str]:
    remote = {name for name, settings in config.indexes.items() if settings.pinecone}
    return sorted(remote | {path.stem for path in (root / _FOLDER).glob("*.sqlite")})


def _meant(index: str, names: list[str]) -> str | None:
    """A project's only index is its default, whatever its name."""
    if index == DEFAULT_INDEX and len(names) == 1:
        return names[0]
    return index if index in names else None


def _chunks(documents: dict[str, Path], done: Indexed) -> Iterator[Chunk]:
    """One unreadable document is left out and named. With none readable, the old index stays."""
    problem = "the documents hold no text. Check the path."
    for source, path in documents.items():
        try:
            chunks = chunk_document(source, path)
        except (UsageError, OSError) as error:
            problem = str(error)
            done.notes.append(f"Left out {problem}")
            continue
        done.documents += bool(chunks)
        done.chunks += len(chunks)
        yield from chunks
    if not done.chunks:
        raise UsageError(problem)
