"""MLLP's framing: 0x0B, the message, 0x1C 0x0D."""

import re
from typing import NamedTuple

from gravida.interop.hl7.wire import MAX_HEADER_BYTES

START = b"\x0b"
END = b"\x1c\r"
READ_BYTES = 65_536

# A start byte alone could be a vertical tab, pasted into a note.
_RESTART = re.compile(rb"\x0b(?=MSH|[FB]HS)")


class Frame(NamedTuple):
    data: bytes
    whole: bool = True
    """False for one over the limit, of which `data` is only the start."""


def framed(message: bytes) -> bytes:
    return START + message + END


class Deframer:
    """Finds frames in a stream, however it is cut up, and skips whatever lies between them."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()

    @property
    def inside_frame(self) -> bool:
        return bool(self._buffer)

    def feed(self, data: bytes) -> list[Frame]:
        buffer, frames = self._buffer, []
        searched = max(0, len(buffer) - 1)
        buffer += data
        while (start := buffer.find(START)) >= 0:
            del buffer[:start]
            end = buffer.find(END, searched)
            searched = 0
            if (len(buffer) - len(END) if end < 0 else end - 1) > self._limit:
                frames.append(Frame(bytes(buffer[1:MAX_HEADER_BYTES]), whole=False))
            elif end < 0:
                return frames
            else:
                # A sender that gave up on a frame and began again has sent only the last.
                frames.append(Frame(_RESTART.split(bytes(buffer[1:end]))[-1]))
            del buffer[: len(buffer) if end < 0 else end + len(END)]
        buffer.clear()
        return frames
