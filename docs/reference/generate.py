"""Write the reference pages and the JSON Schema from the code's own descriptions. With --check, only compare."""

import inspect
import json
import re
import sys
from pathlib import Path

import typer

from autodev.app.cli import command_line
from autodev.app.core.metrics import Measures
from autodev.app.core.settings import settings_classes
from autodev.app.framework import plugins
from autodev.app.framework.endpoints import Endpoint
from autodev.app.framework.invocation import Command
from autodev.app.runtime.telemetry import catalogue
from autodev.app.web import builtin, server  # noqa: F401 (importing the server defines its settings)
from autodev.handlers.bot import router
from autodev.handlers.pipeline import plugin_questions  # noqa: F401 (for its settings)
from autodev.handlers.task.config.model import ConfigKeys, file_model

FOLDER = Path(__file__).parent
NOTICE = "<!-- Written by `make docs` from the descriptions in the code. -->"


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join(
        "| " + " | ".join(" ".join(cell.replace("|", "\\|").split()) for cell in row) + " |" for row in lines
    )


def page(title, *parts):
    return "\n\n".join([NOTICE, f"# {title}", *parts]) + "\n"


def shown(value):
    """A default as one would type it."""
    if isinstance(value, list | tuple | dict):
        value = ",".join(value)
    if isinstance(value, bool | float):
        value = json.dumps(value).removesuffix(".0")
    return "" if value is None or value == "" else f"`{value}`"


def described(name, field):
    """A field's row. One with no description is a fault, so that nothing goes undocumented."""
    if not field.description:
        sys.exit(f"{name} has no description")
    literals = re.findall(r"Literal\[(.*?)\]", str(field.annotation))
    choices = f" One of {literals[0].replace(chr(39), '`')}." if literals else ""
    return f"`{name}`", shown(field.default), field.description + choices


def place(kind):
    """The framework's settings come first, and a module's in the order in which it defines them."""
    return kind.__module__.count("."), "handlers" in kind.__module__, kind.__module__


def settings():
    parts, seen = [], set()
    ours = [kind for kind in settings_classes() if kind.__module__.startswith("autodev.")]
    for kind in sorted(ours, key=place):
        own = [field for name, field in kind.model_fields.items() if name not in kind.__base__.model_fields]
        if rows := [described(field.alias, field) for field in own if field.alias not in seen]:
            seen.update(field.alias for field in own)
            heading = (
                (kind.__doc__ or kind.__name__.removesuffix("Settings"))
                .partition("\n")[0]
                .partition(". ")[0]
                .rstrip(".")
            )
            parts += [f"## {heading}", table(["variable", "default", "meaning"], rows)]
    introduction = (
        "From the environment, or else `.env`. Lists are separated by commas. "
        "Most operators need only [a dozen](../run/setup.md#the-settings-that-most-need)."
    )
    return page("The operator's variables", introduction, *parts)


def configuration(model):
    rows = [described(name, field) for name, field in model.model_fields.items()]
    introduction = "Every key is optional. See [configuring a repository](../use/configuration.md)."
    return page("`.github/autodev.yml`", introduction, table(["key", "default", "meaning"], rows))


def spellings(option):
    return " / ".join([option.opts[0], *option.secondary_opts])


def programs(command, name):
    if hasattr(command, "commands"):
        for word, each in sorted(command.commands.items()):
            yield from programs(each, f"{name} {word}")
        return
    arguments = [
        (each.name if each.required else f"[{each.name}]").upper()
        for each in command.params
        if each.param_type_name == "argument"
    ]
    yield f"### `{' '.join([name, *arguments])}`\n\n{inspect.cleandoc(command.help)}"
    options = [each for each in command.params if each.param_type_name == "option" and not each.hidden]
    if rows := [
        (f"`{spellings(each)}`", "required" if each.required else shown(each.default or None), each.help or "")
        for each in options
    ]:
        yield table(["option", "default", "meaning"], rows)


def commands(registry):
    rows = [(f"`/autodev {each.usage}`", each.help) for _, each in sorted(registry.named(Command).items())]
    listed = programs(typer.main.get_command(command_line()), "autodev")
    return page(
        "Commands", "## In comments", table(["command", "what it does"], rows), "## On the command line", *listed
    )


def routes(registry):
    def fields(endpoint):
        taken = endpoint.takes.model_fields.items()
        return " ".join(f"`{name}`{f': {field.description}' if field.description else ''}" for name, field in taken)

    endpoints = sorted(registry.supplied(Endpoint), key=lambda each: each.path)
    rows = [
        (f"`{each.method} {each.path}`", inspect.getdoc(each.respond) + " Needs no token." * each.open, fields(each))
        for each in endpoints
    ]
    introduction = "See [the API](../use/api.md). `/api/openapi.json` also describes the answers."
    return page("Routes", introduction, table(["route", "gives or does", "takes"], rows))


def metrics(registry):
    supplied = [metric for each in registry.supplied(Measures) for metric in each.metrics]
    known = sorted([*catalogue.OF_A_NODE, *catalogue.OF_THE_DATABASE, *supplied], key=lambda metric: metric.name)
    rows = [(f"`{each.name}`", each.kind, ", ".join(each.labels), each.help) for each in known]
    introduction = "See [telemetry](../run/monitoring.md#logs-metrics-and-traces)."
    return page("Metrics", introduction, table(["metric", "type", "labels", "meaning"], rows))


def main():
    registry = plugins.register({"autodev": router, **builtin.routers()})
    model = file_model(registry.supplied(ConfigKeys))
    pages = {
        "settings.md": settings(),
        "configuration.md": configuration(model),
        "commands.md": commands(registry),
        "api.md": routes(registry),
        "metrics.md": metrics(registry),
        "../autodev.schema.json": json.dumps(model.model_json_schema(), indent=2) + "\n",
    }
    for name, text in pages.items():
        if "--check" not in sys.argv:
            (FOLDER / name).write_text(text, "utf-8")
        elif (FOLDER / name).read_text("utf-8") != text:
            sys.exit(f"docs/reference/{name} is out of date. Run `make docs`.")


if __name__ == "__main__":
    main()
