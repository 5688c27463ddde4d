import json
from typing import Any

from fastapi.responses import JSONResponse


class Json(JSONResponse):
    """ASCII only, so that text which is not valid Unicode can still be returned."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, separators=(",", ":")).encode()
