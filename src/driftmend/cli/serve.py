"""`serve` and `work`."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

from driftmend.cli.output import Exit
from driftmend.jobs.worker import Worker
from driftmend.logs import start_logging
from driftmend.state import open_state


def serve(
    host: Annotated[
        str, typer.Option(envvar="DRIFTMEND_HOST", help="The address to listen on.")
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option(min=0, max=65535, envvar="DRIFTMEND_PORT", help="0 picks a free one.")
    ] = 8420,
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Leave jobs to `driftmend work`.")] = False,
    intake_only: Annotated[
        bool, typer.Option("--intake-only", help="Serve only pages and event pipelines, with no API.")
    ] = False,
    public_url: Annotated[
        str | None, typer.Option(envvar="DRIFTMEND_PUBLIC_URL", help="The address that users reach.")
    ] = None,
    trusted_proxy: Annotated[
        list[str] | None,
        typer.Option(
            envvar="DRIFTMEND_TRUSTED_PROXIES", help="Believe X-Forwarded-For from this address or network."
        ),
    ] = None,
) -> None:
    """Run the web server and a worker.

    Example: driftmend serve --public-url https://driftmend.example.com --trusted-proxy 127.0.0.1
    """
    from driftmend.web.app import create_app
    from driftmend.web.server import checked_proxies, listen, serve_http

    proxies = checked_proxies(trusted_proxy or [])
    state = open_state()
    app = create_app(state, public_url=public_url, intake_only=intake_only)
    worker = Worker(state)
    working = threading.Thread(target=worker.run_forever, name="worker")
    with listen(host, port) as listener, _stopping_on_signals(worker):
        start_logging()
        if not no_worker:
            working.start()
        try:
            serve_http(app, listener, proxies)
        finally:
            worker.stop()
            if working.is_alive():
                working.join()
    _abandon_jobs(worker)


def work(
    once: Annotated[
        bool, typer.Option("--once", help="Do all that is due and all that follows, then exit.")
    ] = False,
) -> None:
    """Run a worker: scheduled compares, repairs and notifications.

    Example: driftmend work --once
    """
    worker = Worker(open_state())
    start_logging(logging.WARNING if once else logging.INFO)
    with _stopping_on_signals(worker):
        if once:
            worker.run_once()
        else:
            worker.run_forever()
    _abandon_jobs(worker)
    if once and worker.errors:
        raise typer.Exit(Exit.REFUSED)


@contextmanager
def _stopping_on_signals(worker: Worker) -> Iterator[None]:
    before = {each: signal.signal(each, lambda *_: worker.stop()) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)


def _abandon_jobs(worker: Worker) -> None:
    """Python would wait for their threads. The next worker resumes them, as after a crash."""
    if worker.busy:
        sys.stderr.flush()
        os._exit(Exit.DONE)
