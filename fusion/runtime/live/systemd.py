"""The sd_notify protocol, by which systemd learns that the daemon is ready and still alive."""

import contextlib
import os
import socket


def notify(state: str) -> None:
    """Does nothing outside systemd."""
    address = os.environ.get("NOTIFY_SOCKET", "")
    if address.startswith(("/", "@")):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.setblocking(False)
            link.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


def watchdog_period() -> float | None:
    """A third of the time that systemd allows, so that one late sign of life is forgiven."""
    allowed = os.environ.get("WATCHDOG_USEC", "")
    return int(allowed) / 3e6 if allowed.isdecimal() and int(allowed) else None
