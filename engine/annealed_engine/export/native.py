"""The native model file: a classifier in an archive."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from annealed_engine.classifier.decision import without_abstention
from annealed_engine.classifier.fitted import Classifier
from annealed_engine.classifier.profile import TrainingProfile
from annealed_engine.columns.values import odd_spellings
from annealed_engine.errors import CannotExport, InvalidModelFile
from annealed_engine.export.archive import Archive, attach, damaged, read_attached
from annealed_engine.export.base import Format
from annealed_engine.export.formats import asked_export
from annealed_engine.numerics.arrays import Floats
from annealed_engine.sentences.card import Card
from annealed_engine.sentences.encoder import SentenceEncoder, absent
from annealed_engine.structures.base import Structure

FORMAT_VERSION = 2


class Native(Format):
    title = "model file"
    description = "Loads in Python, or into another server."
    suffixes = (".annealed",)
    options = ("profile",)


def _upgrade_format_1(content: Any) -> None:
    """Make its one encoding and one structure the only member."""
    parts = content["encoding"]["parts"]
    member = {"parts": list(range(len(parts))), "structure": content["structure"], "weight": 1}
    content["members"] = {"parts": parts, "each": [member]}
    # It kept the spellings of categories in their vocabularies alone.
    columns = {column["name"]: column for column in content["schema"]["columns"]}
    for part in parts:
        for each in part.get("vocabularies", ()):
            levels = filter(None, each["levels"])
            columns[each["name"]]["reading"]["spellings"] = odd_spellings(levels, keeps_case=False)


_ARCHIVE = Archive(Classifier, "annealed-model", FORMAT_VERSION, [_upgrade_format_1])
_STRUCTURES = Archive[Any](Structure, "annealed-structure", 1)
PROFILES = Archive(TrainingProfile, "annealed-profile", 1)
_PROFILE, _ENCODERS = "profile", "encoders"


def dump(classifier: Classifier) -> bytes:
    """The model's file, with its training profile unless that would pass `max_bytes`."""
    file = _ARCHIVE.dump(classifier)
    if classifier.profile is None:
        return file
    whole = attach(file, _PROFILE, PROFILES.dump(classifier.profile))
    export, (_, limit) = asked_export(classifier.settings), classifier.settings.algorithm.limits()
    is_limited = export is None or not export.has_own_size
    return file if is_limited and limit and len(whole) > limit else whole


def dump_whole(classifier: Classifier, *, profile: bool = False) -> bytes:
    """The file with the model's sentence encoders in it, so that it works anywhere.

    With `profile` it holds any training profile, whatever `max_bytes` says.
    """
    encoders = {each.card.digest: each for each in classifier.encoding.sentence_encoders.values()}
    return complete(
        dump(classifier),
        {digest: each.read() for digest, each in encoders.items()},
        PROFILES.dump(classifier.profile) if profile and classifier.profile else None,
        classifier.decision_rule().decision.min_familiarity,
    )


def complete(
    file: bytes, encoders: Mapping[str, bytes], profile: bytes | None, min_familiarity: float | None
) -> bytes:
    """A stored file as it is handed out: with any `profile`, and its encoders' files by digest."""
    if not read_attached(file, _PROFILE):
        if profile is not None:
            file = attach(file, _PROFILE, profile)
        elif min_familiarity:
            raise CannotExport(
                "The model's decision.min_familiarity needs its training profile, for which "
                "max_bytes leaves no room. Ask for the larger file with `profile=true`, or use a "
                "decision without it."
            )
    for digest, content in sorted(encoders.items()):
        file = attach(file, f"{_ENCODERS}/{digest}", content)
    return file


def describe_members(classifier: Classifier, file_bytes: int) -> list[dict[str, Any]]:
    """The members with their bytes, which for one of several leave out the shared encoding."""
    described = classifier.describe_members()
    for member, each in zip(classifier.members, described, strict=True):
        is_alone = len(described) == 1
        each["size"]["bytes"] = file_bytes if is_alone else len(_STRUCTURES.dump(member.structure))
    return described


def load(
    data: bytes,
    *,
    is_foreign: bool = False,
    read_encoder: Callable[[Card], bytes] = absent,
    positive: int | None = None,
) -> Classifier:
    """The classifier. A file that `is_foreign` is refused if it takes memory out of proportion.

    `read_encoder` gives the packed files of a sentence encoder that the file does not carry, and
    `positive` the position of the positive class, if the file does not name it.
    """
    classifier = _ARCHIVE.load(data, is_foreign=is_foreign)

    def read(card: Card) -> bytes:
        return read_attached(data, f"{_ENCODERS}/{card.digest}") or read_encoder(card)

    for member in classifier.members:
        member.encoding.connect(lambda card: SentenceEncoder(card, partial(read, card)))
    # Each piece has checked itself; only a prediction shows that they fit together.
    with blaming_the_file():
        asked_export(classifier.settings)
        blank = classifier.schema.parse_rows([{}], absent="missing")
        prediction = classifier.predict(blank, without_abstention(None))
        check_finite(prediction.probabilities)
        if attached := read_attached(data, _PROFILE):
            profile = PROFILES.load(attached, is_foreign=is_foreign)
            counts = profile.count(blank, prediction.decisions, prediction.probabilities)
            if profile.classes != classifier.classes or counts.shape != profile.counts.shape:
                raise damaged("its training profile is another model's")
            classifier = replace(classifier, profile=profile)
            if is_foreign and profile.familiarity is not None:
                check_finite(classifier.familiarity(blank, prediction.probabilities))
        if classifier.positive is None and len(classifier.classes) == 2:
            positive = _likely_rarer(classifier) if positive is None else positive
            return replace(classifier, positive=positive)
    return classifier


def _likely_rarer(classifier: Classifier) -> int:
    """The less probable of two classes for an average row. Format 1 named no positive class."""
    centres = [np.zeros((1, each.encoding.width), np.float32) for each in classifier.members]
    ((first, second),) = classifier.conclude(classifier.ensemble.scores(centres), None)[1]
    return int(second <= first)


@contextmanager
def blaming_the_file() -> Iterator[None]:
    """Report whatever goes wrong in a first use of a loaded model as damage to its file."""
    try:
        yield
    except (InvalidModelFile, MemoryError):
        raise
    except Exception as error:
        raise damaged(f"its parts do not fit together ({error})") from error


def check_finite(numbers: Floats) -> None:
    if not np.isfinite(numbers).all():
        raise damaged("it holds numbers that are not finite")
