"""The embedded index: one SQLite file with passages, keywords and, optionally, vectors."""

import json
import secrets
import sqlite3
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import regex

from evalgate.base.errors import UsageError
from evalgate.base.files.text import display_path
from evalgate.runner.rag.chunks import Chunk
from evalgate.runner.rag.documents import REBUILD, Documents
from evalgate.trials import Source

if TYPE_CHECKING:
    from evalgate.runner.rag.embeddings import Embedder, Vectors

FORMAT = 1
_BATCH = 1000
_MAX_POSTINGS = 40_000  # ranking costs time for each passage that holds a term
_CANDIDATES = 100  # from each ranking, before the two are merged
_FUSION_OFFSET = 60  # the usual constant of reciprocal rank fusion
_SCHEMA = f"""
PRAGMA journal_mode = OFF;
PRAGMA user_version = {FORMAT};
CREATE TABLE chunks (number INTEGER PRIMARY KEY, id TEXT, source TEXT, text TEXT);
CREATE VIRTUAL TABLE words USING fts5(
    text, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
);
CREATE TABLE model (name TEXT, fingerprint TEXT);
CREATE TABLE documents (folders TEXT, digest TEXT);
CREATE TABLE vectors (block BLOB);
"""
_MAX_TERMS = 200
# Chinese, Japanese and Thai put no spaces between words, and Korean joins particles to them.
_UNSPACED = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}ー]+")
_WORD = regex.compile(r"[\p{L}\p{N}\p{M}]+")
_STOP_WORDS = frozenset(
    "a an and are as at be by can do does for from how i in is it my of on or that the this to "  # noqa: SIM905
    "was we what when where which who why with you".split()
)


def write_index(
    path: Path, chunks: Iterable[Chunk], embedder: "Embedder | None", documents: Documents
) -> None:
    """Build a whole new file, then swap it in: no stale passage stays, no reader sees a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(_SCHEMA)
            numbered = enumerate(chunks, 1)
            while batch := list(islice(numbered, _BATCH)):
                _insert(database, batch, embedder)
            if embedder:
                model = (embedder.name, embedder.fingerprint)
                database.execute("INSERT INTO model VALUES (?, ?)", model)
            source = json.dumps(documents.folders), documents.digest
            database.execute("INSERT INTO documents VALUES (?, ?)", source)
            database.commit()
        draft.replace(path)
    except sqlite3.Error as error:
        raise UsageError(f"the index cannot be written: {error}.", display_path(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _insert(
    database: sqlite3.Connection, batch: list[tuple[int, Chunk]], embedder: "Embedder | None"
) -> None:
    rows = [(number, chunk.id, chunk.source, chunk.text) for number, chunk in batch]
    database.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?)", rows)
    texts = {number: f"{chunk.headings}\n{chunk.text}" for number, chunk in batch}
    words = [(number, _searchable(text)) for number, text in texts.items()]
    database.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", words)
    if embedder:
        database.execute("INSERT INTO vectors VALUES (?)", [embedder.encode([*texts.values()])])


def indexed_documents(path: Path) -> Documents | None:
    """Return what an index was built from; None if it does not say, as the oldest do not."""
    address = f"{path.absolute().as_uri()}?mode=ro"
    with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as database:
        known = database.execute("PRAGMA user_version").fetchone()[0] <= FORMAT
        for folders, digest in database.execute("SELECT * FROM documents") if known else ():
            return Documents(json.loads(folders), digest)
    return None


class EmbeddedIndex:
    """An index file, open for searching until it is closed."""

    def __init__(self, path: Path, root: Path) -> None:
        self._path = path
        self._vectors: Vectors | None = None
        with self._reading():
            address = f"{path.absolute().as_uri()}?mode=ro"
            self._database = sqlite3.connect(address, uri=True, check_same_thread=False)
            try:
                self._open(root)
            except BaseException:
                self.close()
                raise

    def _open(self, root: Path) -> None:
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            problem = f"the index has format {version}, and this evalgate reads up to {FORMAT}."
            fix = "Upgrade evalgate, or delete the file and index again."
            raise UsageError(f"{problem} {fix}", display_path(self._path))
        for name, fingerprint in self._database.execute("SELECT * FROM model").fetchall():
            from evalgate.runner.rag.embeddings import Embedder, Vectors

            embedder = Embedder(name, root)
            if embedder.fingerprint != fingerprint:
                problem = f'the model "{name}" has changed since the index was built.'
                raise UsageError(f"{problem} {REBUILD}", display_path(self._path))
            blocks = self._database.execute("SELECT block FROM vectors ORDER BY rowid")
            self._vectors = Vectors(embedder, (block for (block,) in blocks))

    def search(self, query: str, top_k: int) -> list[Source]:
        """Return the best passages, best first: by keywords, and by vectors if there are any."""
        with self._reading():
            scores = self._by_keywords(query, max(top_k, _CANDIDATES))
            if self._vectors:
                scores = _fused(scores, self._vectors.nearest(query, max(top_k, _CANDIDATES)))
            return [self._hit(number, score) for number, score in islice(scores.items(), top_k)]

    def close(self) -> None:
        """Close the index's database."""
        self._database.close()

    def _by_keywords(self, query: str, count: int) -> dict[int, float]:
        """Rank by BM25 over the rarest terms. Those left out are so common as to weigh little."""
        counting = "SELECT count(*) FROM (SELECT 1 FROM words(?) LIMIT ?)"
        passages = {
            term: self._database.execute(counting, (term, _MAX_POSTINGS // 2)).fetchone()[0]
            for term in _query_terms(query)
        }
        terms, postings = [], 0
        for term in sorted(filter(passages.get, passages), key=passages.__getitem__):
            if (postings := postings + passages[term]) >= _MAX_POSTINGS:
                break
            terms.append(term)
        if not terms:
            return {}
        ranking = "SELECT rowid, -bm25(words) AS score FROM words(?) ORDER BY score DESC, 1 LIMIT ?"
        return dict(self._database.execute(ranking, (" OR ".join(terms), count)))

    def _hit(self, number: int, score: float) -> Source:
        row = self._database.execute(
            "SELECT source, text, id FROM chunks WHERE number = ?", [number]
        )
        source, text, chunk_id = row.fetchone()
        return Source(source, text, round(score, 6), chunk_id)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            problem = f"the index cannot be read ({error})."
            raise UsageError(f"{problem} {REBUILD}", display_path(self._path)) from None


def _fused(*rankings: Iterable[int]) -> dict[int, float]:
    """Merge by rank, since BM25 and cosines share no scale."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, number in enumerate(ranking, 1):
            scores[number] += 1 / (_FUSION_OFFSET + rank)
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _searchable(text: str) -> str:
    """Unfold ligatures and the like, and spell unspaced scripts as overlapping pairs."""
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: _pairs(run[0]), unicodedata.normalize("NFKC", text))


def _pairs(run: str) -> str:
    return f" {' '.join(run[i : i + 2] for i in range(max(1, len(run) - 1)))} "


def _query_terms(query: str) -> list[str]:
    """Return the query's words, each quoted so that none is read as FTS5 syntax."""
    words = list(dict.fromkeys(_WORD.findall(_searchable(query).lower())))
    telling = [word for word in words if word not in _STOP_WORDS] or words
    # A lone character of an unspaced script is indexed as the start of a pair.
    return [
        f'"{word}"*' if len(word) == 1 and _UNSPACED.match(word) else f'"{word}"'
        for word in telling[:_MAX_TERMS]
    ]
