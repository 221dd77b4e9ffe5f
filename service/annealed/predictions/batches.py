"""A batch's result, written as a Parquet file."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from annealed.predictions.blocks import REASON_PARTS, Block, BlockScorer, ScoredBlock
from annealed_engine.classifier.decision import ABSTAINED


def write_batch(
    path: Path, scorer: BlockScorer, blocks: Iterable[tuple[Block, ScoredBlock]]
) -> None:
    """Write the scored blocks. The kept columns are read here, so no other worker sends them."""
    schema, kept = _result_schema(scorer), scorer.request.keep_columns
    labels = pa.array(scorer.classifier.classes, pa.string())
    # Probabilities neither repeat nor compress, and trying would double the job's time.
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(
        path,
        schema,
        use_dictionary=["label"],
        compression=dict.fromkeys(texts, "snappy"),
        write_statistics=False,
    ) as writer:
        for group, own in groupby(blocks, lambda pair: pair[0].group):
            tables = list(scorer.groups[group].batches(kept, sparse=False)) if kept else []
            for block, scored in own:
                columns = [table.cells[name][block.rows] for table in tables for name in kept]
                columns += _own_columns(scored, labels, scorer.request.on_error == "report")
                writer.write_batch(pa.record_batch(columns, schema=schema))


def _result_schema(scorer: BlockScorer) -> pa.Schema:
    own = {"label": pa.string()}
    own |= {f"probability_{label}": pa.float32() for label in scorer.classifier.classes}
    for rank in range(1, scorer.reason_count + 1):
        own |= {f"reason_{rank}_{part}": type for part, type in REASON_PARTS.items()}
    if scorer.request.on_error == "report":
        own["error"] = pa.string()
    kept = _apart_from(list(own), scorer.request.keep_columns)
    return pa.schema(dict.fromkeys(kept, pa.string()) | own)


def _own_columns(scored: ScoredBlock, labels: pa.Array, has_errors: bool) -> Iterator[pa.Array]:
    decisions, errors = scored.decisions, scored.errors
    failed = None if errors is None else errors.astype(bool)
    if failed is not None:
        decisions = np.where(failed, ABSTAINED, decisions)
    yield labels.take(pa.array(decisions, mask=decisions == ABSTAINED))
    yield from (pa.array(column, mask=failed) for column in scored.probabilities.T.copy())
    yield from scored.reasons
    if has_errors:
        yield (pa.nulls(len(decisions)) if errors is None else pa.array(errors)).cast(pa.string())


def _apart_from(taken: Sequence[str], names: Sequence[str]) -> list[str]:
    """The names, changed where they are `taken`: a kept `label` becomes `input_label`."""
    used, renamed = {*taken, *names}, []
    for name in names:
        if name in taken:
            while name in used:
                name = f"input_{name}"
            used.add(name)
        renamed.append(name)
    return renamed
