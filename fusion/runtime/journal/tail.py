"""The newest inputs under a `write_delay`. Making them safe here writes one page, where SQLite would write several.

The file is mapped, because each plain write would change its time stamp, which the file system then writes too.
docs/reference/journal.md gives the format.
"""

import errno
import mmap
import os
import select
import struct
import sys
import zlib
from pathlib import Path
from typing import Final, NamedTuple

FILE_NAME: Final = "journal.tail"
# Several hundred messages, beside which a row's own cost in SQLite is small. A place in it fits two bytes.
SIZE: Final = 60 * 2**10
_SEAL: Final = struct.Struct("<II")  # the mark of the row that the tail follows, and a checksum of the rest
_HEAD: Final = struct.Struct("<HHd")  # the length of the frames, the bytes that were already safe, and the time


class Found(NamedTuple):
    """The frames in the first `sound_bytes`, and the time of the last. It `is_damaged` if safe ones came after."""

    frames: bytes
    time: float
    sound_bytes: int
    is_damaged: bool


def examine(content: bytes, mark: int) -> Found:
    """Entries with another mark are left over, and already in the database."""
    frames, time, sound, at, wanted = [], 0.0, 0, -1, mark.to_bytes(4, "little")
    while 0 <= (at := content.find(wanted, max(at + 1, sound))) <= len(content) - _SEAL.size - _HEAD.size:
        length, safe, stamp = _HEAD.unpack_from(content, at + _SEAL.size)
        end = at + _SEAL.size + _HEAD.size + length
        if zlib.crc32(content[at + _SEAL.size : end], mark) != _SEAL.unpack_from(content, at)[1]:
            continue
        if at == sound:
            frames.append(content[end - length : end])
            time, sound = stamp, end
        elif safe > sound:
            return Found(b"".join(frames), time, sound, True)
    return Found(b"".join(frames), time, sound, False)


class Tail:
    """Starts empty. What is added outlasts the process at once, and a power cut after `sync`."""

    def __init__(self, path: Path) -> None:
        with path.open("w+b", buffering=0) as file:
            # A page at a time, or the kernel may keep them as one large page, and write all of it for each change.
            for _ in range(0, SIZE, mmap.PAGESIZE):
                file.write(bytes(mmap.PAGESIZE))
            os.fsync(file.fileno())
            if os.fstat(file.fileno()).st_size < SIZE:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            self._map = mmap.mmap(file.fileno(), SIZE)
            self._file = os.dup(file.fileno())
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
        self._outlet, self._inlet = os.pipe()
        self.mark, self.time = 0, 0.0
        self.clear()

    def clear(self) -> None:
        self.frames = bytearray()
        self._end = self._safe = 0

    def fits(self, frames: bytes) -> bool:
        return self._end + _SEAL.size + _HEAD.size + len(frames) <= SIZE

    def add(self, time: float, frames: bytes) -> None:
        body = _HEAD.pack(len(frames), self._safe, time) + frames
        self._copy_in(_SEAL.pack(self.mark, zlib.crc32(body, self.mark)) + body)
        self.frames += frames
        self.time = time

    def _copy_in(self, entry: bytes) -> None:
        """Through a pipe, so that a failing disk raises an error. Assigning to the map would end the process."""
        for start in range(0, len(entry), select.PIPE_BUF):
            end = self._end + os.write(self._inlet, entry[start : start + select.PIPE_BUF])
            while self._end < end:
                with memoryview(self._map)[self._end : end] as place:
                    try:
                        self._end += os.readv(self._outlet, [place])
                    except OSError:
                        raise OSError(errno.EIO, f"{FILE_NAME} cannot be written") from None

    def sync(self) -> None:
        if self._safe < self._end:
            if sys.platform == "linux":
                os.fdatasync(self._file)  # the same as `flush`, which would halt every thread until the disk is done
            else:
                self._map.flush()
            self._safe = self._end

    def close(self) -> None:
        self._map.close()
        for descriptor in (self._file, self._outlet, self._inlet):
            os.close(descriptor)
