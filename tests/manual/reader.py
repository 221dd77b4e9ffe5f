"""A reader who follows a page from top to bottom, against a real server.

| language       | the block is                                                                  |
| -------------- | ----------------------------------------------------------------------------- |
| `sh`, `python` | run. Variables carry over to the page's later blocks of that language         |
| `json`, `text` | what the last block that ran has printed, or a part of it                     |
| `c`            | saved, under the name in its first line, for a later block to compile         |

Shown output is held to its words and fields. Its numbers depend on the processor and may differ,
and `…` stands for any text.
"""

import io
import json
import re
from contextlib import chdir, redirect_stdout

import pytest

from tests.faces import output_of, run_as_user, user_environment
from tests.manual.pages import blocks

RUN = ("sh", "python")
FOLLOWED = (*RUN, "json", "text", "c")
# An error of HTTP fails the block, and whatever host a block names, curl calls the test's server.
CURLRC = 'silent\nshow-error\nfail-with-body\nnoproxy = "*"\nconnect-to = "::127.0.0.1:{port}"\n'


class Reader:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.variables = {
            "ANNEALED_DATA_DIR": str(server.data_dir),
            "CURL_HOME": str(folder),
            "HF_HUB_OFFLINE": "1",
        }
        if server.api_key:
            self.variables["ANNEALED_API_KEY"] = server.api_key
        self.names = {"__name__": "__main__"}
        self.printed = []
        (folder / ".curlrc").write_text(CURLRC.format(port=server.port))

    def follow(self, page):
        """Go through the page's blocks, and return all that they printed."""
        for block in blocks(page):
            if block.language in FOLLOWED:
                code = re.sub(
                    r"(localhost|127\.0\.0\.1):8000", f"127.0.0.1:{self.server.port}", block.code
                )
                try:
                    getattr(self, block.language)(code)
                except Exception as error:
                    error.add_note(f"in the block at {block.place}")
                    raise
        return "".join(self.printed)

    def sh(self, code):
        script = f"{code}env -0 > .variables"
        command = "bash", "-aeuo", "pipefail", "-c", script
        result = run_as_user(self.server, *command, cwd=self.folder, **self.variables)
        self.printed.append(output_of(result))
        pairs = (self.folder / ".variables").read_text().split("\0")[:-1]
        self.variables = dict(pair.split("=", 1) for pair in pairs)

    def python(self, code):
        output = io.StringIO()
        with pytest.MonkeyPatch.context() as patch, chdir(self.folder), redirect_stdout(output):
            for name, value in user_environment(self.server, **self.variables).items():
                patch.setenv(name, value)
            exec(code, self.names)
        self.printed.append(output.getvalue())

    def c(self, code):
        (self.folder / re.match(r"/\* (\w+\.c) \*/", code)[1]).write_text(code)

    def json(self, shown):
        answer = json.loads(self.printed[-1])
        assert is_excerpt(json.loads(shown), answer), f"The answer was {answer}"

    def text(self, shown):
        lines = self.printed[-1].splitlines()
        for line in filter(None, shown.splitlines()):
            assert any(reads_as(line, each) for each in lines), f"{line!r} is not among {lines}"


def reads_as(shown, text):
    def outline(words):
        return " ".join(re.sub(r"[-+]?\d+([.,]\d+)*", "0", words).split())

    return re.fullmatch(re.escape(outline(shown)).replace("…", ".*"), outline(text)) is not None


def is_excerpt(shown, answer):
    """Whether all that is shown occurs in the answer, in the same place."""
    match shown, answer:
        case dict(), dict():
            return all(key in answer and is_excerpt(shown[key], answer[key]) for key in shown)
        case [[], _]:
            return answer == []
        case list(), list():
            return all(any(is_excerpt(item, each) for each in answer) for item in shown)
        case str(), str():
            return reads_as(shown, answer)
        case (bool(), _) | (_, bool()) | (None, _):
            return shown is answer
    return isinstance(shown, int | float) and isinstance(answer, int | float)
