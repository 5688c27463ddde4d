"""Messages are written for every way in, and quote commands. Here a command leads to where it is done."""

import re
from collections.abc import Callable

from markupsafe import Markup, escape

# What is in quotation marks is somebody's name for something, whatever it looks like.
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:\\.|[^'\\]){0,600}'|"[^"]{0,600}")|`driftmend ([^`]{1,200})`""")
_NAME = r"(?!NAME )(\w[\w.@+-]*)"
# A command, the words that take its place, and the screen. {} is the name or number in the command.
_PLACES = (
    (rf"pipeline retry {_NAME} -t .+", "Retry", "pipelines {}"),
    (rf"pipeline repair {_NAME} -t .+", "Plan a repair", "pipelines {}"),
    (rf"pipeline resync {_NAME} -t .+", "Resync", "pipelines {}"),
    (rf"pipeline resume {_NAME} --target \S+", "Resume", "pipelines {}"),
    (rf"pipeline edit {_NAME} --settle SECONDS", "the option settle", "pipelines {} settings"),
    (r"pipeline list", "the pipelines", "pipelines"),
    (rf"pipeline runs {_NAME}", "its runs", "pipelines {} compare"),
    (r"repairs show (\d+)", "repair {}", "repairs {}"),
    (r"repairs approve (\d+)", "Approving repair {}", "repairs {}"),
    (r"repairs retry (\d+)", "Retry", "repairs {}"),
    (r"repairs dismiss (\d+)", "Dismiss", "repairs {}"),
    (r"repairs list", "the repairs", "repairs"),
    (rf"dataset rows {_NAME} --held", "the held rows", "datasets {} held"),
    (r"dataset list", "the datasets", "datasets"),
    (r"page list", "the pages", "pages"),
    (r"event-pipeline list", "the event pipelines", "event-pipelines"),
    (rf"event-pipeline update {_NAME} --repair", "you switch it on", "event-pipelines {} settings"),
    (r"user set", "the list of users", "settings users"),
)


def with_links(text: str, url: Callable[..., str], here: str) -> Markup:
    parts, done = [], 0
    for found in _QUOTED.finditer(text):
        if found[1]:
            parts += [escape(text[done : found.start()]), _command(found[1], url, here)]
            done = found.end()
    return Markup().join([*parts, text[done:]])


def _command(command: str, url: Callable[..., str], here: str) -> Markup:
    for pattern, words, screen in _PLACES:
        if found := re.fullmatch(pattern, command):
            address = url(*screen.format(*found.groups()).split())
            # A link to this very screen would be taken for the button that it names.
            shown = "<b>{2}</b>" if address == here else '<a href="{0}" title="driftmend {1}">{2}</a>'
            return Markup(shown).format(address, command, words.format(*found.groups()))
    return Markup("<code>driftmend {}</code>").format(command)
