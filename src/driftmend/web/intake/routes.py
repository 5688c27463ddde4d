"""/p/ for pages and /e/ for event pipelines."""

from urllib.parse import parse_qsl

from fastapi import APIRouter, FastAPI
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response

from driftmend.access.actors import Actor
from driftmend.errors import DriftmendError
from driftmend.intake.bodies import MAX_BODY_BYTES, too_large
from driftmend.intake.pages.serving import script, serve_page
from driftmend.intake.publishing import origin_of
from driftmend.intake.reception import Post, Reception
from driftmend.intake.writers import Family
from driftmend.web.api.routing import caller
from driftmend.web.intake import answers
from driftmend.web.intake.commits import Commits

router = APIRouter()

# Without allow-same-origin the page belongs to no origin, so its script cannot use a console sign-in.
_SANDBOX = "sandbox allow-scripts allow-forms allow-modals allow-popups allow-downloads"
_PREFLIGHT = {
    **answers.OPEN,
    "Access-Control-Allow-Methods": "POST",
    "Access-Control-Allow-Headers": "*, Authorization",
    "Access-Control-Max-Age": "7200",
}


async def open_page(request: Request) -> Response:
    try:
        page, text = await run_in_threadpool(
            serve_page,
            request.app.state.database,
            request.path_params["workspace"],
            request.path_params["name"],
            request.app.state.public_url or "",
            actor=await run_in_threadpool(_signed_in, request),
            ticket=request.query_params.get("ticket"),
            test=request.query_params.get("test") == "1",
        )
    except DriftmendError as error:
        return await answers.refused(request, error)
    headers = {
        "Content-Security-Policy": _SANDBOX,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-cache",
    }
    if not page.is_public:
        headers["Content-Security-Policy"] += "; frame-ancestors 'self'"
        headers |= {"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"}
    return HTMLResponse(text, headers=headers)


def _signed_in(request: Request) -> Actor | None:
    return caller(request) if request.headers.get("authorization", "").lower().startswith("bearer ") else None


async def page_script(_: Request) -> Response:
    return Response(script(), headers={"Cache-Control": "max-age=3600"}, media_type="text/javascript")


async def preflight(_: Request) -> Response:
    return Response(status_code=204, headers=_PREFLIGHT)


async def post_to_page(request: Request) -> Response:
    return await _receive(request, "page")


async def post_events(request: Request) -> Response:
    return await _receive(request, "event-pipeline")


async def _receive(request: Request, family: Family) -> Response:
    scope = request.scope
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    query = dict(parse_qsl(scope["query_string"].decode("latin-1"))) if scope["query_string"] else {}
    address, visitor = scope["path_params"], (scope.get("client") or [""])[0]
    try:
        body = await _read(request, headers)
        post = Post(family, address["workspace"], address["name"], headers, body, query, visitor)
        await _commits(scope["app"]).receive(post)
    except DriftmendError as error:
        return await answers.refused(request, error)
    except ClientDisconnect:
        return Response(status_code=400)
    if isinstance(post.answer, DriftmendError):
        return await answers.refused(request, post.answer)
    if isinstance(post.answer, Exception):
        raise post.answer
    assert post.answer and post.writer
    return answers.accepted(post.answer, post.writer, headers)


async def _read(request: Request, headers: dict[str, str]) -> bytes:
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large()
    chunks, size = [], 0
    while True:
        message = await request.receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        chunks.append(chunk := message.get("body", b""))
        if (size := size + len(chunk)) > MAX_BODY_BYTES:
            raise too_large()
        if not message.get("more_body"):
            return b"".join(chunks)


def _commits(app: FastAPI) -> Commits:
    if not hasattr(app.state, "commits"):
        own_origin = app.state.public_url and origin_of(app.state.public_url)
        app.state.commits = Commits(Reception(app.state.database, own_origin))
    commits: Commits = app.state.commits
    return commits


# Plain routes: FastAPI's parameter handling would cost more than storing the event.
router.add_route("/e/{workspace}/{name}", post_events, ["POST"])
router.add_route("/p/{workspace}/{name}", post_to_page, ["POST"])
router.add_route("/p/{workspace}/{name}", open_page, ["GET"])
router.add_route("/p/{workspace}/{name}", preflight, ["OPTIONS"])
router.add_route("/p/{workspace}/{name}/driftmend.js", page_script, ["GET"])
