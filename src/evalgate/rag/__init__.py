"""Retrieval over a folder of documents."""

from evalgate.rag.retriever import Retriever

__all__ = ["Retriever"]
