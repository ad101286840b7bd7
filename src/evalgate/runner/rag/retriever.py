"""Indexes by name: building one, and searching it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from evalgate.base.errors import UsageError, suggest
from evalgate.base.files.text import ignored_folder
from evalgate.runner.rag.chunks import Chunk, chunk_document, find_documents
from evalgate.runner.rag.embedded import EmbeddedIndex, write_index
from evalgate.runner.rag.pinecone import PineconeIndex
from evalgate.runner.tools import Toolbox
from evalgate.spec.tools import IndexSettings
from evalgate.trials import Source

DEFAULT_INDEX = "default"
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
    def __init__(self, root: Path, toolbox: Toolbox) -> None:
        self._root = root
        self._folder = root / ".evalgate" / "indexes"
        self._toolbox = toolbox
        self._settings = toolbox.config.indexes
        self._embedded: dict[str, EmbeddedIndex] = {}
        self._pinecone: dict[str, PineconeIndex] = {}

    def names(self) -> list[str]:
        """Return the indexes that can be searched."""
        remote = {name for name, settings in self._settings.items() if settings.pinecone}
        return sorted(remote | {path.stem for path in self._folder.glob("*.sqlite")})

    def check(self, index: str, place: str) -> None:
        name = self._existing(index, place)
        if server := self._settings_of(name).pinecone:
            self._toolbox.server(server, self._settings_of(name).place)
        elif name not in self._embedded:
            self._embedded[name] = EmbeddedIndex(self._path(name), self._root)

    async def search(self, index: str, query: str, top_k: int) -> list[Source]:
        self.check(index, "")
        name = self._existing(index, "")
        if name in self._embedded:
            return self._embedded[name].search(query, top_k)
        return await self._remote(name).search(query, top_k) if query.strip() else []

    async def build(self, index: str, paths: Sequence[Path]) -> Indexed:
        """Make the index hold these documents and no others."""
        path, settings = self._path(index), self._settings_of(index)
        done = Indexed(index, "pinecone" if settings.pinecone else "keywords")
        chunks = _chunks(find_documents(paths, done.notes.append), done)
        if settings.pinecone:
            await self._remote(index).write(list(chunks))
            return done
        embedder = None
        if settings.embeddings:
            from evalgate.runner.rag.embeddings import Embedder

            embedder, done.store = Embedder(settings.embeddings, self._root), "embeddings"
        ignored_folder(self._folder.parent)
        write_index(path, chunks, embedder)
        return done

    def close(self) -> None:
        while self._embedded:
            self._embedded.popitem()[1].close()

    def _existing(self, index: str, place: str) -> str:
        """A project's only index is its default, whatever its name."""
        names = self.names()
        if index in names:
            return index
        if index == DEFAULT_INDEX and len(names) == 1:
            return names[0]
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
            self._pinecone[index] = PineconeIndex(connection, index, settings.namespace)
        return self._pinecone[index]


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
