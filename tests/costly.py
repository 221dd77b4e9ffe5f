"""Inputs that cost little to send and could cost much to answer, for tests and benchmarks."""

import gzip
import io
import socket
import zipfile

import httpx
import numpy as np
import orjson

QUICK = {"algorithm": {"kind": "maxent"}, "validation": {"method": "none"}}


def wide_csv(columns=2000, rows=40):
    cells = np.random.default_rng(0).integers(100, size=(rows, columns))
    lines = [",".join([*map(str, row), "ab"[number % 2]]) for number, row in enumerate(cells)]
    return "\n".join([",".join([*(f"x{n}" for n in range(columns)), "label"]), *lines])


def wide_rows(count, columns=2000):
    return [{f"x{n}": (n + row) % 100 for n in range(columns)} for row in range(count)]


def hashed_libsvm(rows=200, highest=2**24):
    """Few entries in a wide block. Columns 1,000 and `highest` tell the two classes."""
    noise = np.random.default_rng(0).choice(np.arange(2000, highest, 9973), size=(rows, 8))
    return "".join(
        f"{row % 2} {' '.join(f'{n}:1' for n in {*numbers, highest if row % 2 else 1000})}\n"
        for row, numbers in enumerate(noise.tolist())
    )


def many_classes_csv(classes=300):
    return "x,label\n" + "".join(f"{n % classes},class{n % classes}\n" for n in range(3 * classes))


def loosely_spelled_costs(entries=18_000, classes=300):
    """No label is a class as written, so each has to be looked for."""
    row = {f"CLASS{n}": 2 for n in range(classes)}
    return {f"Class{n}": row for n in range(entries // classes)}


def faulty_job(faults):
    return {"dataset_id": "a", "target": "b", "algorithm": {"kind": "auto", "kinds": [0] * faults}}


def long_gzip(megabytes=300):
    """Under a megabyte that takes many seconds to read: one gzip member, again and again."""
    rows = gzip.compress(b"12.5,some words,2026-01-02,a\n" * 36_000)
    return gzip.compress(b"x,note,day,label\n") + rows * megabytes


def edited_model(file, edit):
    """A native file, after `edit` has changed its manifest in place."""
    edited = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(file)) as old, zipfile.ZipFile(edited, "w") as new:
        manifest = orjson.loads(old.read("manifest.json"))
        edit(manifest)
        new.writestr("manifest.json", orjson.dumps(manifest), zipfile.ZIP_DEFLATED)
        new.writestr("arrays.bin", old.read("arrays.bin"))
    return edited.getvalue()


def swollen_model(file, values=13_000_000):
    """Some 40 kB, whose manifest unpacks to a thousand times that."""
    return edited_model(file, lambda manifest: manifest["content"].update(classes=[{}] * values))


def begin_upload(server, content):
    """Send a whole upload, and return its connection with the answer unread."""
    request = httpx.Request("POST", f"{server.url}/v1/datasets", files={"file": ("t", content)})
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    connection = connect(server)
    connection.sendall(f"POST /v1/datasets HTTP/1.1\r\n{head}\r\n".encode() + request.read())
    return connection


def connect(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=60)
