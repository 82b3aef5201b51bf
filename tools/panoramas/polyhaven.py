"""Download Poly Haven's CC0 panoramas as a folder that `panorama-hdr train` reads."""

import hashlib
import json
import re
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from panorama_hdr.errors import InputError
from panorama_hdr.files.atomic import atomic_path
from panorama_hdr.progress import Progress, Reporter, quiet
from tools.panoramas.index import write_index

_MAX_BYTES = 100_000_000
_ASSET_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,120}")
_TAKE = re.compile(r"(_puresky|_\d+[a-z]?)+$")


def download(out: Path, limit: int | None, api: str, report: Reporter = quiet) -> list[str]:
    """Fetch each 1K panorama that `out` lacks, and write index.csv. Returns a message for each one that failed."""
    try:
        assets = sorted(json.loads(_fetch(f"{api}/assets?type=hdris")).items())[:limit]
    except (OSError, HTTPException, ValueError, AttributeError) as error:
        raise InputError(f"{api}: cannot list the panoramas: {error}") from error
    rows, failures = [], []
    for done, (name, asset) in enumerate(assets, 1):
        try:
            if not _ASSET_NAME.fullmatch(name):
                raise ValueError("its name cannot be a file's")
            if not (path := out / f"{name}.hdr").exists():
                _save(path, json.loads(_fetch(f"{api}/files/{name}"))["hdri"]["1k"]["hdr"])
            environment = "indoor" if "indoor" in asset.get("categories", ()) else "outdoor"
            rows.append(
                (name, environment, _location(name, asset), "CC0-1.0 (Poly Haven)", "; ".join(asset.get("authors", ())))
            )
        except (OSError, HTTPException, ValueError, KeyError, TypeError, AttributeError) as error:
            failures.append(f"{name!r}: {error!r}")
        report(Progress("Panoramas", done, len(assets)))
    write_index(out, ("name", "environment", "group", "licence", "authors"), rows)
    return failures


def _fetch(url: str) -> bytes:
    if urlsplit(url).scheme not in ("http", "https"):
        raise ValueError(f"not a web address: {url[:80]}")
    # Poly Haven asks each program to name itself.
    with urlopen(Request(url, headers={"User-Agent": "mono-hdr-gs"}), timeout=60) as response:
        content = response.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ValueError(f"the reply is over {_MAX_BYTES:,} bytes")
    return content


def _save(path: Path, file: dict[str, Any]) -> None:
    content = _fetch(file["url"])
    if hashlib.md5(content, usedforsecurity=False).hexdigest() != file["md5"]:
        raise ValueError("the download does not match its checksum")
    with atomic_path(path) as temporary:
        temporary.write_bytes(content)


def _location(name: str, asset: dict[str, Any]) -> str:
    """A tenth of a degree, about 10 km, where coordinates are given; otherwise the name without its take number."""
    if coordinates := asset.get("coords"):
        return "at_{:.1f}_{:.1f}".format(*map(float, coordinates))
    return _TAKE.sub("", name)
