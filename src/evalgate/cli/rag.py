"""`evalgate advanced rag`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evalgate.base.errors import UsageError
from evalgate.cli.options import OutputOptions, ProjectOptions
from evalgate.cli.shell import drive, finish, open_project

IndexName = Annotated[str, Option("--index", metavar="NAME", help="The index's name.")]


def index(
    folders: Annotated[
        list[Path] | None,
        Option("-d", "--dir", metavar="DIR", help="A folder of documents, or one; repeatable."),
    ] = None,
    name: IndexName = "default",
    samples: Annotated[
        bool, Option("--samples", help="Index rag-pipeline's sample documents.")
    ] = False,
    embeddings: Annotated[
        str | None, Option(metavar="MODEL", help="Also search by meaning, with a model2vec model.")
    ] = None,
    pinecone: Annotated[
        str | None, Option(metavar="SERVER", help="Keep it on Pinecone, through this MCP server.")
    ] = None,
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """Index Markdown, text and PDF files, in place of all that the index held."""
    from evalgate.commands.rag import SAMPLE_DOCUMENTS, index_documents

    if bool(folders) == samples:
        raise UsageError("name the documents with either -d FOLDER or --samples.")
    project, paths = open_project(where), folders or [SAMPLE_DOCUMENTS]
    report = drive(
        lambda _: index_documents(project, paths, name, embeddings=embeddings, pinecone=pinecone),
        output,
    )
    finish(report, output)


def search(
    query: Annotated[list[str], Argument(help="A question, or some words.")],
    name: IndexName = "default",
    top_k: Annotated[
        int, Option("-k", "--top-k", metavar="N", min=1, max=100, help="How many passages.")
    ] = 5,
    *,
    where: ProjectOptions,
    output: OutputOptions,
) -> None:
    """Show the passages that best match a query, with their sources."""
    from evalgate.commands.rag import search_index

    project = open_project(where)
    finish(drive(lambda _: search_index(project, " ".join(query), name, top_k), output), output)
