"""Small calls that arrive within two turns of the event loop are answered together.

Reading and encoding a row costs little beside setting that work up, so under load this about
halves a call's cost. No call waits for others to arrive, and none gets a different answer.
"""

import asyncio

from annealed.models.cache import LoadedModel
from annealed.monitoring.recorder import Recorder
from annealed.predictions import rows
from annealed.predictions.calls import Answer, Call

MAX_BATCHED_BYTES = 4096
"""A larger call has rows enough to spread its own overhead."""


class MicroBatcher:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._waiting: dict[LoadedModel, list[tuple[Call, asyncio.Future[Answer | None]]]] = {}

    def join(self, model: LoadedModel, call: Call) -> asyncio.Future[Answer | None]:
        """The answer, or `None` if the call has to be made by itself."""
        loop = asyncio.get_running_loop()
        if model not in self._waiting:
            self._waiting[model] = []
            # The turn between lets in the requests that are being read in this one.
            loop.call_soon(loop.call_soon, self._answer, model)
        future = loop.create_future()
        self._waiting[model].append((call, future))
        return future

    def _answer(self, model: LoadedModel) -> None:
        calls, futures = zip(*self._waiting.pop(model), strict=True)
        answers = None
        try:
            if len(calls) > 1 and (together := rows.predict_together(model, calls)):
                answers, served = together
                self._recorder.record(model, served)
        finally:
            for position, future in enumerate(futures):
                if not future.cancelled():
                    future.set_result(answers and answers[position])
