"""Whole messages over a pipe."""

import os

_LENGTH_BYTES = 8


def send(pipe: int, message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(_LENGTH_BYTES) + message)
    while rest:
        rest = rest[os.write(pipe, rest) :]


def receive(pipe: int) -> bytes | None:
    """None if the other end has gone."""
    length = _read(pipe, _LENGTH_BYTES)
    return _read(pipe, int.from_bytes(length)) if length else None


def _read(pipe: int, count: int) -> bytes | None:
    parts = []
    while count:
        if not (part := os.read(pipe, min(count, 1 << 20))):
            return None
        parts.append(part)
        count -= len(part)
    return b"".join(parts)
