"""Gathering a sentence encoder's files, from Hugging Face or a folder, into one zip."""

import re
import zipfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from annealed.client.destinations import writing
from annealed.client.errors import BadArgument
from annealed.client.tables import FilePath

_GRAPHS = "onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"
"""The quantised file comes first: it is two to four times as fast, and a quarter of the size."""
_USAGE = (
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "README.md",
)
_OTHERS = "tokenizer.json", "tokenizer_config.json", "config.json"
_REPOSITORY = re.compile(r"[A-Za-z0-9][\w.-]*/[\w.-]+", re.ASCII)
_BASE_MODEL = re.compile(rf"^base_model:\s*(?:- )?({_REPOSITORY.pattern})\s*$", re.MULTILINE)


def fetch_encoder(
    source: FilePath, path: FilePath, *, file: str | None = None, revision: str | None = None
) -> Path:
    """Save an encoder as a zip, for the estimators or for a machine without the internet."""
    return pack_encoder(source, Path(path).expanduser(), file, revision)[0]


def pack_encoder(
    source: FilePath, target: Path, file: str | None, revision: str | None
) -> tuple[Path, str]:
    """The zip, which is `source` if that is one already, and a note of where it came from."""
    local = Path(source).expanduser()
    if (revision and local.exists()) or (file and local.is_file()):
        raise BadArgument("revision applies to a repository, and file to a repository or a folder.")
    if local.is_file():
        return local, local.name
    if local.is_dir():
        names = {each.relative_to(local).as_posix() for each in local.rglob("*") if each.is_file()}
        files = {name: local / own for name, own in _choose_files(names, file, source).items()}
        origin = local.resolve().name
    elif _REPOSITORY.fullmatch(str(source)):
        files, origin = _download(str(source), file, revision)
    else:
        raise BadArgument(f"{source} is neither a folder nor a repository such as OWNER/NAME.")
    with writing(target) as content, zipfile.ZipFile(content, "w", strict_timestamps=False) as zip:
        for name, path in files.items():
            zip.write(path, name)
    return target, origin


def _choose_files(names: Collection[str], graph: str | None, source: FilePath) -> dict[str, str]:
    """The files to pack: for each name in the zip, its name in the source."""
    graphs = sorted(name for name in names if name.endswith(".onnx"))
    if not graphs:
        raise BadArgument(
            f"{source} has no ONNX file. Choose a repository that has, or export this one: "
            "optimum-cli export onnx --model OWNER/NAME FOLDER."
        )
    usual = [name for name in _GRAPHS if name in graphs] or graphs * (len(graphs) == 1)
    if (chosen := graph or next(iter(usual), None)) not in graphs:
        raise BadArgument(f"With file, choose one of these in {source}: {', '.join(graphs)}.")
    others = {name: name for name in (*_USAGE, *_OTHERS) if name in names}
    return {"model.onnx": str(chosen), **others}


def _download(
    repository: str, graph: str | None, revision: str | None
) -> tuple[dict[str, Path], str]:
    from huggingface_hub import hf_hub_download, model_info
    from huggingface_hub.errors import HfHubHTTPError

    def list_files(repository: str, revision: str | None) -> tuple[set[str], str | None]:
        found = model_info(repository, revision=revision)
        return {each.rfilename for each in found.siblings or ()}, found.sha

    def fetch(repository: str, commit: str | None, names: Mapping[str, str]) -> dict[str, Path]:
        return {
            name: Path(hf_hub_download(repository, own, revision=commit))
            for name, own in names.items()
        }

    try:
        names, commit = list_files(repository, revision)
        files = fetch(repository, commit, _choose_files(names, graph, repository))
        # A conversion to ONNX often leaves the settings with the model that it was made from.
        card = files["README.md"].read_text("utf-8", "replace") if "README.md" in files else ""
        if "1_Pooling/config.json" not in files and (base := _BASE_MODEL.search(card)):
            # If that is not to be had, the server warns that it assumes them.
            with suppress(HfHubHTTPError):
                names, latest = list_files(base[1], None)
                files |= fetch(base[1], latest, {name: name for name in _USAGE if name in names})
    except BadArgument:
        raise
    # The hub's client passes on the errors of whichever HTTP library it uses.
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise BadArgument(f"{repository} cannot be fetched from Hugging Face: {reason}") from error
    return files, f"{repository}@{commit}"
