"""Sentence encoders. Adding one needs the role `admin`."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from annealed.client.encoder_files import pack_encoder
from annealed.client.records import Encoder
from annealed.client.tables import FilePath
from annealed.client.transport import Resource, route, without_none
from annealed.client.values import dump_json


class Encoders(Resource):
    """The server's sentence encoders. An `encoder` is an `Encoder`, a name or an id."""

    def add(
        self,
        name: str,
        source: FilePath,
        *,
        file: str | None = None,
        revision: str | None = None,
        pooling: str | None = None,
        prefix: str | None = None,
        max_tokens: int | None = None,
    ) -> Encoder:
        """Upload a Hugging Face repository, a folder, or a zip that `fetch_encoder` saved.

        `file` chooses among its ONNX files. The last three replace the encoder's own settings.
        """
        options = without_none(pooling=pooling, prefix=prefix, max_tokens=max_tokens)
        with tempfile.TemporaryDirectory() as folder:
            packed, origin = pack_encoder(source, Path(folder, "encoder.zip"), file, revision)
            fields = {"name": name, "source": origin, "options": dump_json(options).decode()}
            with packed.open("rb") as content:
                answer = self._transport.call(
                    "POST", route("encoders"), repeatable=True, data=fields, files={"file": content}
                )
        return Encoder.model_validate(answer)

    def get(self, encoder: Encoder | str) -> Encoder:
        return Encoder.model_validate(self._transport.get(route("encoders", encoder)))

    def list(self) -> Iterator[Encoder]:
        return self._transport.records(Encoder, route("encoders"))

    def delete(self, encoder: Encoder | str) -> None:
        self._transport.call("DELETE", route("encoders", encoder))
