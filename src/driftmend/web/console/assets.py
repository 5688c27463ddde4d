"""The style sheet, the scripts and the icon, served from the package."""

import hashlib
from functools import cache
from importlib.resources import files
from pathlib import PurePath

from fastapi import APIRouter, HTTPException, Response

router = APIRouter(include_in_schema=False)
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml", ".txt": "text/plain"}


@cache
def _assets() -> dict[str, bytes]:
    return {each.name: each.read_bytes() for each in files(__package__).joinpath("static").iterdir()}


@cache
def stamp() -> str:
    """Part of each asset's address, so that browsers can keep it for good."""
    return hashlib.sha256(b"".join(content for _, content in sorted(_assets().items()))).hexdigest()[:12]


@router.get("/static/{name}")
async def console_asset(name: str) -> Response:
    if name not in _assets():
        raise HTTPException(404)
    headers = {"Cache-Control": "max-age=31536000, immutable", "X-Content-Type-Options": "nosniff"}
    return Response(_assets()[name], 200, headers, _TYPES[PurePath(name).suffix])
