"""The `[sinks.web]` table, and who may see the page."""

import hashlib
import hmac
import ipaddress
import os
import socket
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

from pydantic import Field

from fusion.runtime.config import Config
from fusion.runtime.config.fields import PositiveDuration, Section
from fusion.runtime.config.loading import read_text
from fusion.runtime.errors import InputError

DEFAULT_PORT: Final = 8383
# Even as hexadecimal digits that is 64 bits, beyond guessing over a network.
SHORTEST_TOKEN: Final = 16


class WebOptions(Section):
    host: str = Field(default="127.0.0.1", min_length=1)
    port: int = Field(default=DEFAULT_PORT, ge=1, le=65535)
    hostnames: tuple[str, ...] = ()
    token_env: str | None = None
    token_file: Path | None = None
    history: PositiveDuration = 86_400.0

    def url(self) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.host
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}/"

    def token(self, config: Config) -> str | None:
        if self.token_file is not None and self.token_env is not None:
            raise InputError("give `token_file` or `token_env`, not both")
        if self.token_file is not None:
            token, place = read_text(config.resolve(self.token_file)), str(self.token_file)
        elif self.token_env is not None:
            # The name is not shown: it may be the token itself, put here by mistake.
            token, place = os.environ.get(self.token_env, ""), "the variable that `token_env` names"
        else:
            return None
        if len(token.strip()) < SHORTEST_TOKEN:
            raise InputError(
                f"{place} must hold a token of {SHORTEST_TOKEN} characters or more; `openssl rand -hex 16` makes one"
            )
        return token.strip()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _hostname(authority: str) -> str:
    try:
        return (urlsplit(f"//{authority}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode(errors="replace"))


class Access:
    def __init__(self, options: WebOptions, config: Config) -> None:
        self._token = options.token(config)
        self._names = {options.host.lower(), *map(_hostname, options.hostnames)} - {""}
        if not all(map(_is_loopback, self._names)):
            if self._token is None:
                raise InputError(
                    "a page that is reached beyond loopback needs a token; set `token_file` or `token_env`"
                )
            machine = socket.gethostname().lower()
            self._names |= {machine, f"{machine}.local"}
        # A browser sends a cookie to every port of a host, so the cookie is not the token itself.
        self.cookie_name = f"fusion-{options.port}"
        self.cookie = hashlib.sha256(f"{self.cookie_name} {self._token}".encode(errors="replace")).hexdigest()

    def is_own_host(self, header: str, arrived_at: str) -> bool:
        """A foreign name that resolves to this address is how another site's script would read the page."""
        name = _hostname(header)
        return _is_loopback(name) or name in self._names or name == arrived_at

    def is_token(self, offered: str) -> bool:
        return self._token is not None and _same(offered.strip(), self._token)

    def admits(self, bearer: str, cookie: str) -> bool:
        return self._token is None or self.is_token(bearer) or _same(cookie, self.cookie)
