"""Builds and searches a project's retrieval indexes."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from evalgate.base.errors import UsageError
from evalgate.base.values import pluralize, shorten
from evalgate.project.config import load_config
from evalgate.project.config_edit import set_key
from evalgate.project.folder import BUILTIN, Project
from evalgate.report.model import Report, Section
from evalgate.runner.rag import Retriever
from evalgate.runner.tools import Toolbox
from evalgate.spec import parse
from evalgate.spec.tools import IndexSettings

SAMPLE_DOCUMENTS = BUILTIN / "workflows" / "rag-pipeline-documents"
_STORES = {"keywords": "", "embeddings": ", with embeddings", "pinecone": ", on Pinecone"}


async def index_documents(
    project: Project,
    paths: Sequence[Path],
    index: str = "default",
    *,
    embeddings: str | None = None,
    pinecone: str | None = None,
) -> Report:
    """`embeddings` or `pinecone` is saved in evalgate.yaml, once indexing with it has worked."""
    config = load_config(project.root)
    chosen = {k: v for k, v in {"embeddings": embeddings, "pinecone": pinecone}.items() if v}
    if chosen:
        if earlier := config.indexes.get(index):
            chosen |= earlier.model_dump(include={"namespace"}, exclude_defaults=True)
        indexes = config.indexes | {index: parse(IndexSettings, chosen)}
        config = config.model_copy(update={"indexes": indexes})
    async with Toolbox(config, project.root) as toolbox:
        done = await Retriever(project.root, toolbox).build(index, paths)
    if chosen:
        set_key(project.root, ["indexes", index], chosen)
        done.notes.append("The choice is saved in evalgate.yaml, under indexes.")
    amount = f"{pluralize(done.chunks, 'passage')} from {pluralize(done.documents, 'document')}"
    return Report(
        "index",
        f'the index "{index}" now holds {amount}{_STORES[done.store]}',
        notes=done.notes,
        next=f"evalgate advanced rag search QUERY --index {shlex.quote(index)}",
        data={
            "index": index,
            "store": done.store,
            "documents": done.documents,
            "chunks": done.chunks,
        },
    )


async def search_index(
    project: Project, query: str, index: str = "default", top_k: int = 5
) -> Report:
    """Report an index's `top_k` best passages for a query, best first."""
    if not query.strip():
        raise UsageError("the query is empty. Give some words to look for.")
    async with Toolbox(load_config(project.root), project.root) as toolbox:
        with closing(Retriever(project.root, toolbox)) as retriever:
            hits = await retriever.search(index, query, top_k)
    sections = [Section(f"[{rank}] {hit.id}", text=hit.text) for rank, hit in enumerate(hits, 1)]
    headline = f'{pluralize(len(hits), "passage")} for "{shorten(query)}"'
    found = [{"id": h.id, "source": h.source, "score": h.score, "text": h.text} for h in hits]
    return Report("search", headline, sections=sections, data={"query": query, "hits": found})
