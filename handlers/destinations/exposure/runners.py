"""The machines that a job can run on, other than GitHub's own, which are thrown away after it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from autodev.handlers.destinations.exposure.expressions import ANYTHING, Known, Values, expand
from autodev.handlers.destinations.exposure.workflows import Keys, Value, keys, texts

_HOSTED = re.compile(r"(ubuntu|windows|macos)-(latest|slim|\d+(\.\d+)?)(-(arm|arm64|intel|large|xlarge|vs\d+))?")
# YAML gives these another type than text, with other rules for truth and equality.
_NOT_TEXT = re.compile(r"true|false|[-+]?\.?\d.*", re.IGNORECASE)


def own_runners(job: Keys, known: Known, *, hosted: bool) -> set[str | None]:
    """Their labels and groups. None for one that is chosen at run time."""
    runs_on, known = job.get("runs-on", ""), with_matrix(job, known)
    wanted = keys(runs_on) if isinstance(runs_on, dict) else {"labels": runs_on}
    labels, groups = (_spelled_out(wanted.get(key, ""), known) for key in ("labels", "group"))
    if not hosted or "self-hosted" in map(str.lower, texts(wanted.get("labels", ""))):  # Other labels only narrow it.
        return {"self-hosted"} | groups
    return {label for label in labels if not _HOSTED.fullmatch(label or "")} | groups if labels | groups else {None}


def _spelled_out(value: Value, known: Known) -> set[str | None]:
    found = (way for text in texts(value) for way in expand(text, known) if way != "")
    return {None if way is None else str(way).lower() for way in found}


def with_matrix(job: Keys, known: Known) -> Known:
    """A matrix of which any part is computed tells nothing."""
    strategy = job.get("strategy", "")
    matrix = keys(strategy).get("matrix") if isinstance(strategy, dict) else None
    if not isinstance(matrix, dict):
        return known
    axes = {axis: values for axis, values in keys(matrix).items() if axis != "exclude"}
    included = axes.pop("include", [])
    if not isinstance(included, list) or not all(isinstance(row, dict) for row in included):
        return known
    found: defaultdict[str, Values] = defaultdict(lambda: frozenset([""]))  # A combination may lack the key.
    rows: list[Value] = [*included]
    computed = [f"matrix.{axis}" for axis, values in axes.items() if not isinstance(values, list)]
    for axis, values in axes.items():
        rows += [{axis: value} for value in values] if isinstance(values, list) else []
        computed += [f"matrix.{axis}"] * any(isinstance(value, str) and "${{" in value for value in values)
    for row in rows:
        for name, possible in named("matrix", row, known):
            found[name] |= possible
    unsure = tuple(f"{name}." for name in computed)
    return {**known, **{name: values for name, values in found.items() if not f"{name}.".startswith(unsure)}}


def named(name: str, value: Value, known: Known) -> Iterator[tuple[str, Values]]:
    """The values that expressions find under a dotted name and below it."""
    if isinstance(value, str):
        empty = [""] * ("${{" in value)
        yield name, ANYTHING if _NOT_TEXT.fullmatch(value) else expand(value, known).union(empty)
        return
    yield name, ANYTHING
    for key, item in value.items() if isinstance(value, dict) else ():
        yield from named(f"{name}.{key.lower()}", item, known)
