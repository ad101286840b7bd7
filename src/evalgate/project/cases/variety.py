"""Picks a few texts that between them cover the topics of many."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

# Chinese, Japanese and Thai have no spaces, so each of their characters is a word.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]|[^\W\d_]+")
_LONGEST = 2000  # characters of one text that are read
_ROUNDS = 5
_CELLS = 2_000_000  # likenesses held at once


def varied(texts: Sequence[str], count: int) -> list[int]:
    """Return the positions of `count` texts, in order. The same texts give the same choice.

    It groups the texts by their words (k-means), and takes the most typical of each group.
    """
    if count >= len(texts):
        return list(range(len(texts)))
    vectors = _vectors(texts)
    seeds = _far_apart(vectors, count)
    centres, everyone = vectors[seeds], np.arange(len(texts))
    for _ in range(_ROUNDS):
        groups, fit = _nearest(vectors, centres)
        groups[seeds] = np.arange(count)  # so that no group is empty
        centres = csr_array((np.ones(len(texts)), (groups, everyone))) @ vectors
        lengths = np.sqrt(centres.multiply(centres).sum(axis=1))
        centres = csr_array(centres.multiply(1 / np.maximum(lengths, 1e-9)[:, None]))
    best_first = np.argsort(-fit, kind="stable")
    return sorted(best_first[np.unique(groups[best_first], return_index=True)[1]].tolist())


def _nearest(vectors: csr_array, centres: csr_array) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return each text's nearest centre, and its likeness to it."""
    groups, fit, by_word = [], [], centres.T.tocsr()
    rows = max(1, _CELLS // centres.shape[0])
    for start in range(0, vectors.shape[0], rows):
        likeness = (vectors[start : start + rows] @ by_word).toarray()
        groups.append(likeness.argmax(axis=1))
        fit.append(likeness.max(axis=1))
    return np.concatenate(groups), np.concatenate(fit)


def _far_apart(vectors: csr_array, count: int) -> list[int]:
    """Start from the most typical text, then always take the one least like any taken so far."""
    by_word = vectors.tocsc()
    typical = vectors @ vectors.mean(axis=0)
    # Of texts that are equally new, the more typical comes first. One with no shared word is last.
    nearest = np.where(typical > 0, -1e-6 * typical, 1 - 1e-3)
    chosen = []
    for _ in range(count):
        chosen.append(index := int(nearest.argmin()))
        words = slice(*vectors.indptr[index : index + 2])
        likeness = by_word[:, vectors.indices[words]] @ vectors.data[words]
        nearest = np.where(likeness > 0, np.maximum(nearest, likeness), nearest)
        nearest[index] = np.inf
    return chosen


def _vectors(texts: Sequence[str]) -> csr_array:
    """TF-IDF at unit length, without the words of only one text: those are names and slips."""
    words = [dict.fromkeys(_WORD.findall(text[:_LONGEST].casefold())) for text in texts]
    uses = Counter(word for in_text in words for word in in_text)
    numbers = {word: n for n, word in enumerate(w for w, times in uses.items() if times > 1)}
    rows = [[numbers[word] for word in in_text if word in numbers] for in_text in words]
    columns = np.fromiter((number for row in rows for number in row), np.int64)
    owners = np.repeat(np.arange(len(rows)), list(map(len, rows)))
    weights = np.log1p(len(texts) / np.bincount(columns)[columns])
    weights /= np.sqrt(np.bincount(owners, weights**2))[owners]
    return csr_array((weights, (owners, columns)), shape=(len(texts), len(numbers) + 1))
