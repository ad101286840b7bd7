"""Retrieval over a folder of documents."""

from evalgate.runner.rag.retriever import Retriever

__all__ = ["Retriever"]
