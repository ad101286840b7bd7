"""A Pinecone index, through Pinecone's MCP server.

That server cannot delete. So each indexing stamps its records with an edition, and searches ask
for the current one. A record in a namespace of its own names it, so that every machine knows it.
"""

import asyncio
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalgate.base.errors import UsageError
from evalgate.base.redaction import redact
from evalgate.base.values import as_text, as_value, at_path, digest, shorten
from evalgate.runner.rag.chunks import Chunk
from evalgate.runner.rag.documents import REBUILD, Documents
from evalgate.runner.tools.tool import ToolboxError, ToolFailure
from evalgate.trials import Source

if TYPE_CHECKING:
    from evalgate.runner.tools.servers import Connection

EMBEDDING_MODEL = "multilingual-e5-large"
RECORDS_IN_A_CALL = 96
_UNFINISHED = "unfinished"


class PineconeIndex:
    """A remote index. It is refused once its documents have changed, as others share it."""

    def __init__(self, connection: "Connection", name: str, namespace: str, root: Path) -> None:
        self._root = root
        self._connection = connection
        self._name = name
        self._namespace = namespace
        self._edition_namespace = f"{namespace}-edition"
        self._known: tuple[str, str | None] | None = None  # the text's field, and the edition
        self._asking = asyncio.Lock()

    async def write(self, chunks: Sequence[Chunk], documents: Documents) -> None:
        """Make these passages the only ones that a search finds."""
        embed = {"model": EMBEDDING_MODEL, "fieldMap": {"text": "text"}}
        await self._call("create-index-for-model", embed=embed)  # leaves an existing one alone
        field, edition = await self._text_field(), digest(chunks)
        await self._mark(field, _UNFINISHED)
        for start in range(0, len(chunks), RECORDS_IN_A_CALL):
            records = [
                # Ids must be ASCII. A passage takes the id of the one that it replaces.
                {"id": digest(c.id), "chunk": c.id, "source": c.source, "edition": edition}
                | {field: c.text}
                for c in chunks[start : start + RECORDS_IN_A_CALL]
            ]
            await self._call("upsert-records", namespace=self._namespace, records=records)
        await self._mark(field, edition, documents=json.dumps(documents))

    async def search(self, query: str, top_k: int) -> list[Source]:
        """Return the best passages of the index's current edition, best first."""
        async with self._asking:
            self._known = self._known or (await self._text_field(), await self._edition())
        field, edition = self._known
        # With no edition, something else filled the index, and all of it is current.
        current = {"filter": {"edition": {"$eq": edition}}} if edition else {}
        return [
            Source(
                source=as_text(hit["fields"].get("source", hit["_id"])),
                text=as_text(hit["fields"].get(field)),
                score=float(hit["_score"]),
                id=as_text(hit["fields"].get("chunk", hit["_id"])),
            )
            for hit in await self._hits(self._namespace, query, topK=top_k, **current)
        ]

    async def _mark(self, field: str, edition: str, **more: str) -> None:
        record = {"id": "edition", field: "edition", "edition": edition, **more}
        await self._call("upsert-records", namespace=self._edition_namespace, records=[record])

    async def _edition(self) -> str | None:
        hits = await self._hits(self._edition_namespace, "edition", topK=1)
        edition: str | None = hits[0]["fields"].get("edition") if hits else None
        if edition == _UNFINISHED:
            fix = "Wait for it, or run `evalgate advanced rag index` again."
            raise UsageError(f'the last indexing of "{self._name}" has not finished. {fix}')
        if hits and (source := hits[0]["fields"].get("documents")):
            held = Documents(*json.loads(source))
            if held.digest != held.today(self._root).digest:
                problem = f'the documents have changed since "{self._name}" was indexed.'
                raise UsageError(f"{problem} {REBUILD}")
        return edition

    async def _text_field(self) -> str:
        try:
            return str(at_path(await self._call("describe-index"), "embed.fieldMap.text"))
        except LookupError:
            problem = f'the Pinecone index "{self._name}" has no embedding model of its own.'
            raise UsageError(f"{problem} Choose another name, and it is created.") from None

    async def _hits(self, namespace: str, text: str, **options: Any) -> list[dict[str, Any]]:
        query = {"inputs": {"text": text}, **options}
        answer = await self._call("search-records", namespace=namespace, query=query)
        try:
            hits = at_path(answer, "result.hits")
            return [{key: hit[key] for key in ("_id", "_score", "fields")} for hit in hits]
        except (LookupError, TypeError):
            raise ToolboxError(f"Pinecone's answer holds no hits: {_brief(answer)}") from None

    async def _call(self, tool: str, **arguments: Any) -> Any:
        try:
            return as_value(await self._connection.call(tool, {"name": self._name, **arguments}))
        except ToolFailure as failure:
            problem = f'Pinecone refused {tool} on "{self._name}": {_brief(str(failure))}'
            raise ToolboxError(problem) from None


def _brief(answer: Any) -> str:
    return shorten(redact(as_text(answer)), 300)
