"""Search by meaning, with a static embedding model: the `embeddings` extra."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from evalgate.base.errors import UsageError, missing_extra
from evalgate.base.values import digest, shorten


class Embedder:
    """Turns texts into vectors with a model2vec model. Raises `UsageError` if it cannot load."""

    def __init__(self, name: str, root: Path) -> None:
        try:
            from model2vec import StaticModel
        except ImportError:
            raise missing_extra("this index", "embeddings") from None
        self.name = name
        location = root / name if (root / name).is_dir() else name
        try:
            self._model = StaticModel.from_pretrained(location, force_download=False)
        except Exception as error:  # from the hub, the tokenizer or the weights
            problem = f'the embedding model "{name}" cannot be loaded ({shorten(str(error), 120)}).'
            raise UsageError(f"{problem} Give a model2vec model's name, or its folder.") from None
        # Vectors of two models cannot be compared, and a model can change under one name.
        weights = self._model.embedding
        self.fingerprint = digest([weights.shape, weights[:: len(weights) // 16 + 1].tolist()])

    def encode(self, texts: list[str]) -> bytes:
        """Return unit vectors, row after row."""
        vectors = self._model.encode(texts, normalize=True)
        return np.asarray(vectors, dtype="<f4").tobytes()


class Vectors:
    """All of an index's vectors. A dot product over 50,000 takes milliseconds."""

    def __init__(self, embedder: Embedder, blocks: Iterable[bytes]) -> None:
        self._embedder = embedder
        self._numbers = np.frombuffer(b"".join(blocks), dtype="<f4")

    def nearest(self, query: str, count: int) -> list[int]:
        """Return the rows most like the query, counted from 1."""
        vector = np.frombuffer(self._embedder.encode([query]), dtype="<f4")
        likeness = self._numbers.reshape(-1, len(vector)) @ vector
        best = np.argsort(-likeness, kind="stable")[:count]
        return [int(row) + 1 for row in best if likeness[row] > 0]
