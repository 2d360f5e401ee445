"""Which web pages may use the server.

A browser lets any site open a WebSocket to any address, loopback included. It does name the site
in the Origin header, so the server has to do the refusing.
"""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import urlsplit

from nnetkit.base.errors import UsageError, quoted

_DEFAULT_PORTS = {"http": 80, "https": 443}
_ANY_SITE = "*"
_NO_SITE = "null"  # the origin of a page that was opened from a file, or that runs in a sandbox


class _Site(NamedTuple):
    scheme: str
    name: str
    port: int | None


def _site_of(origin: str) -> _Site | None:
    try:
        url = urlsplit(origin)
        port = url.port or _DEFAULT_PORTS.get(url.scheme)
    except ValueError:
        return None
    if not (url.scheme and url.hostname) or url.path.strip("/") or "@" in url.netloc:
        return None
    return _Site(url.scheme, url.hostname, port)


class AllowedOrigins:
    """The server's own page, and the sites that its owner has listed."""

    def __init__(self, listed: Iterable[str], listening_name: str) -> None:
        self._own_names = {"localhost", listening_name.lower()}
        self._listed: set[_Site | str] = set()
        for origin in listed:
            site = origin if origin in (_ANY_SITE, _NO_SITE) else _site_of(origin)
            if site is None or (isinstance(site, _Site) and "*" in site.name):
                raise UsageError(f"expected a site like https://example.org, not {quoted(origin)}")
            self._listed.add(site)

    def allows(self, origin: str, host: str) -> bool:
        """Both are a request's headers: the page that asks, and the address that it asks for."""
        site = _site_of(origin)
        if self._listed & {_ANY_SITE, site or origin}:
            return True
        if site is None or site != _site_of(f"{site.scheme}://{host}"):
            return False
        return self._is_own_name(site.name)

    def allows_page(self, host: str) -> bool:
        """Whether the server's page would be let in, if it came from that address."""
        return any(self.allows(f"{scheme}://{host}", host) for scheme in _DEFAULT_PORTS)

    def _is_own_name(self, name: str) -> bool:
        """The owner of any other name can point it at this machine, which is DNS rebinding.

        Their page then has the same origin as ours. A numeric address has no such owner.
        """
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return name in self._own_names
        return True
