"""What each reference to a model means, as read from SQL."""

from collections import defaultdict

from sqlalchemy import ColumnElement, select
from sqlalchemy.orm import Session

from annealed.encoders.tables import EncoderRow, EncoderUseRow
from annealed.models.names import LATEST, PRODUCTION, Entry
from annealed.models.side_files import PROFILE
from annealed.models.tables import AliasRow, ModelRow, SideFileRow

_MOST_IDS_IN_A_QUERY = 500
"""Each is a bound parameter, and databases limit those."""


def references_to(session: Session, name: str) -> dict[str, Entry]:
    return _with_aliases(session, _versions(session, ModelRow.name == name), AliasRow.name == name)


class AllReferences:
    """A reader of every id, name and alias.

    Versions never change, so mostly it reads only the new ones.
    """

    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._versions: dict[str, Entry] = {}

    def read(self, session: Session) -> dict[str, Entry]:
        ids = set(session.connection().scalars(select(ModelRow.id)).all())
        new = ids - self._ids
        if self._ids <= ids and len(new) <= _MOST_IDS_IN_A_QUERY:
            self._versions |= _versions(session, ModelRow.id.in_(new))
        else:
            self._versions = _versions(session)
        self._ids = ids
        return _with_aliases(session, self._versions)


def _versions(session: Session, *filters: ColumnElement[bool]) -> dict[str, Entry]:
    columns = ModelRow.id, ModelRow.name, ModelRow.version, ModelRow.file_key, ModelRow.positive
    is_profile = (SideFileRow.model_id == ModelRow.id) & (SideFileRow.name == PROFILE)
    query = (
        select(*columns, SideFileRow.file_key).outerjoin(SideFileRow, is_profile).where(*filters)
    )
    uses = select(ModelRow.id, EncoderRow.digest, EncoderRow.file_key).select_from(EncoderUseRow)
    connection, files = session.connection(), defaultdict[str, dict[str, str]](dict)
    for model_id, digest, key in connection.execute(
        uses.join(ModelRow).join(EncoderRow).where(*filters)
    ):
        files[model_id][digest] = key
    refs = {}
    for model_id, name, version, key, positive, profile in connection.execute(
        query.order_by(ModelRow.version)
    ):
        encoder_files = tuple(sorted(files[model_id].items()))
        entry = Entry(model_id, name, version, key, profile, encoder_files, positive)
        refs[entry.id] = refs[f"{entry.name}@{entry.version}"] = entry
        refs[entry.name] = refs[f"{entry.name}@{LATEST}"] = entry
    return refs


def _with_aliases(
    session: Session, versions: dict[str, Entry], *filters: ColumnElement[bool]
) -> dict[str, Entry]:
    refs = versions.copy()
    for alias, model_id in session.execute(
        select(AliasRow.alias, AliasRow.model_id).where(*filters)
    ):
        entry = refs[model_id]
        refs[f"{entry.name}@{alias}"] = entry
        if alias == PRODUCTION:
            refs[entry.name] = entry
    return refs
