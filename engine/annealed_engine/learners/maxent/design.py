"""The matrix of a model that has rules: the encoded columns, then a 0/1 column for each rule."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from annealed_engine.columns.values import Values
from annealed_engine.features.base import is_dense
from annealed_engine.features.conditions import Rule
from annealed_engine.features.rules import Rules
from annealed_engine.numerics.arrays import (
    Allocate,
    Doubles,
    Floats,
    Indices,
    Matrix,
    Sparse,
    as_dense,
)
from annealed_engine.numerics.blocks import slices

_BLOCK_ROWS = 4_096
"""Scaled at a time, which bounds the copy and the length of a sum in float32."""


def rows_held(rules: Sequence[Rule], values: Values) -> list[Indices]:
    """The rows that each rule holds for."""
    if not rules:
        return []
    by_rule = Rules(tuple(rules)).encode_sparse(values).tocsc()
    return np.split(by_rule.indices, by_rule.indptr[1:-1])


def with_rules(columns: Matrix, rules: Sequence[Indices], allocate: Allocate = np.zeros) -> Matrix:
    """The columns, and then one for each rule, which is given as the rows that it holds for."""
    if not rules:
        return columns
    rows, width = columns.shape
    entries = sum(map(len, rules))
    if is_dense(width + len(rules), (columns.size + entries) / rows):
        by_column = allocate((width + len(rules), rows), np.float32)
        by_column[:width] = as_dense(columns).T
        for column, held in zip(by_column[width:], rules, strict=True):
            column.put(held, 1)
        return by_column.T
    starts = np.cumsum([0, *map(len, rules)], dtype=np.int32)
    by_rule = Sparse(
        (np.ones(entries, np.float32), np.concatenate(rules), starts), (len(rules), rows)
    )
    return sparse.hstack([Sparse(columns), by_rule.T.tocsr()], format="csr")


def gram(matrix: Matrix, weights: Floats) -> Doubles:
    """Xᵀ diag(weights) X"""
    roots = np.sqrt(weights)[:, None]
    if not isinstance(matrix, np.ndarray):
        scaled = Sparse(matrix.multiply(roots), dtype=np.float64)
        return np.asarray((scaled.T @ scaled).toarray())
    total = np.zeros((matrix.shape[1],) * 2)
    for rows in slices(len(matrix), _BLOCK_ROWS):
        block = matrix[rows] * roots[rows]
        total += block.T @ block
    return total
