"""Keeping the tests' downloads on this machine."""

from urllib.parse import urlsplit

import pytest


def local_only(open_address):
    """Wraps `OpenerDirector.open`, through which redirections pass as well."""

    def guarded(opener, request, *arguments, **options):
        address = urlsplit(getattr(request, "full_url", request))
        if address.scheme != "file" and address.hostname != "127.0.0.1":
            pytest.fail(f"a test asked for {address.geturl()}")
        return open_address(opener, request, *arguments, **options)

    return guarded
