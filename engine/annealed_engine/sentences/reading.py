"""Reading a sentence encoder as it is published: a folder, or a zip of one.

The settings are found where sentence-transformers keeps them.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from hashlib import sha256
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import orjson
from pydantic import ValidationError

from annealed_engine.errors import InvalidEncoder, Notice
from annealed_engine.sentences.card import Card, Overrides, Usage, unusable
from annealed_engine.sentences.encoder import SentenceEncoder, open_network, pack

Folder: TypeAlias = Path | zipfile.Path
MAX_BYTES = 2**31 - 2**24
"""The most for the network and the tokenizer together. An ONNX file holds at most 2 GiB."""
_MAX_SETTINGS_BYTES = 4 << 20
"""The most for a file of settings or a README, which is read whole."""
_GRAPHS = "onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"
_MOST_TOKENS = 512
"""The default limit on a text's tokens, with whose square time and memory grow."""
_POOLING_FLAGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
_PLAIN_MODULES = "Transformer", "Pooling", "Normalize"
_PREFIX_IN_README = re.compile(r'input text should start with "(query: )"')
"""The E5 family states its prefix nowhere else."""
_ASSUMED_POOLING = Notice(
    "pooling_assumed",
    "The files do not say how the encoder pools its tokens, so their mean is taken. If its "
    "description names another way, add it again with pooling.",
)


class Published(NamedTuple):
    """An encoder as it was read, and what had to be assumed about it."""

    encoder: SentenceEncoder
    notices: list[Notice]


def read_encoder(
    path: str | PathLike[str], name: str, overrides: Overrides | None = None
) -> Published:
    """The encoder in a folder or a zip, once it has been tried on a few texts."""
    asked = (overrides or Overrides()).model_dump(exclude_none=True)
    with _opened(Path(path)) as folder:
        packed = _read_files(folder)
        digest = sha256(packed).hexdigest()
        network, notices = open_network(digest, lambda: packed), []
        own = _read_usage(folder)
        if network.pools and "pooling" not in asked:
            own["pooling"] = None
        else:
            _refuse_further_layers(folder)
            notices = [_ASSUMED_POOLING] * ("pooling" not in own | asked)
        usage = Usage.model_validate({"pooling": "mean"} | own | asked)
    facts = {"digest": digest, "dimensions": network.try_out(usage), "bytes": len(packed)}
    card = Card.model_validate({"name": name} | facts | usage.model_dump())
    return Published(SentenceEncoder(card, lambda: packed, network), notices)


@contextmanager
def _opened(path: Path) -> Iterator[Folder]:
    try:
        if path.is_dir():
            yield path
            return
        with zipfile.ZipFile(path) as archive:
            root = zipfile.Path(archive)
            # Zipping a folder usually keeps the folder itself.
            inside = (each for each in root.iterdir() if (each / "tokenizer.json").exists())
            yield root if (root / "tokenizer.json").exists() else next(inside, root)
    except InvalidEncoder:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise unusable(f"it must be a folder, or a zip of one ({error})") from error
    except ValidationError as error:
        fault = error.errors()[0]
        raise unusable(f"its {fault['loc'][0]} is {fault['input']!r:.80}. {fault['msg']}") from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise unusable(f"its settings are not laid out as expected ({error})") from error


def _read_files(folder: Folder) -> bytes:
    graphs = [folder / name for name in _GRAPHS if (folder / name).is_file()]
    if not graphs:
        places = [each for each in (folder, folder / "onnx") if each.is_dir()]
        graphs = [x for place in places for x in place.iterdir() if x.name.endswith(".onnx")]
        if len(graphs) != 1:
            raise unusable(f"it needs one ONNX file, or one named {' or '.join(_GRAPHS)}")
    if not (folder / "tokenizer.json").is_file():
        raise unusable("it has no tokenizer.json")
    graph = _read(graphs[0], MAX_BYTES)
    return pack(graph, _read(folder / "tokenizer.json", MAX_BYTES - len(graph)))


def _read(file: Folder, limit: int) -> bytes:
    size = file.stat().st_size if isinstance(file, Path) else file.root.getinfo(file.at).file_size
    if size > limit:
        raise unusable(f"{file.name} has {size:,} bytes, and there is room for {limit:,}")
    with file.open("rb") as content:
        return content.read(size)


def _read_json(folder: Folder, name: str) -> Any:
    if not (folder / name).is_file():
        return {}
    try:
        return orjson.loads(_read(folder / name, _MAX_SETTINGS_BYTES))
    except orjson.JSONDecodeError as error:
        raise unusable(f"{name} is not JSON ({error})") from error


def _read_usage(folder: Folder) -> dict[str, Any]:
    own, pooler = (
        _read_json(folder, name) for name in ("sentence_bert_config.json", "1_Pooling/config.json")
    )
    limits = (
        _read_json(folder, "tokenizer_config.json").get("model_max_length"),
        _read_json(folder, "config.json").get("max_position_embeddings"),
    )
    stated = own.get("max_seq_length") or min(filter(None, limits), default=_MOST_TOKENS)
    usage = {
        "prefix": _read_prefix(folder),
        "max_tokens": min(stated, _MOST_TOKENS),
        "lower_case": own.get("do_lower_case", False),
        "pools_prefix": pooler.get("include_prompt", True),
    }
    flagged = [mode for flag, mode in _POOLING_FLAGS.items() if pooler.get(flag)]
    if modes := pooler.get("pooling_mode") or flagged:
        joined = modes if isinstance(modes, str) else " and ".join(modes)
        # The two means differ by a factor, which scaling to unit length removes.
        usage["pooling"] = joined.replace("mean_sqrt_len_tokens", "mean")
    return usage


def _read_prefix(folder: Folder) -> Any:
    settings = _read_json(folder, "config_sentence_transformers.json")
    prompts = {name.lower(): text for name, text in (settings.get("prompts") or {}).items()}
    # A prefix for queries alone is meant for search; one beside a prefix for passages is required.
    is_required = prompts.get("document") or prompts.get("passage")
    names = "classification", settings.get("default_prompt_name"), is_required and "query"
    if found := [prompts[name.lower()] for name in names if name and name.lower() in prompts]:
        return found[0]
    readme = folder / "README.md"
    described = _read(readme, _MAX_SETTINGS_BYTES) if readme.is_file() else b""
    stated = _PREFIX_IN_README.search(described.decode(errors="replace"))
    return stated[1] if stated else ""


def _refuse_further_layers(folder: Folder) -> None:
    for module in _read_json(folder, "modules.json"):
        if (layer := module["type"].rpartition(".")[2]) not in _PLAIN_MODULES:
            raise unusable(
                f"modules.json lists a {layer} layer, which the ONNX file lacks. Export the whole "
                "model, with an output named sentence_embedding"
            )
