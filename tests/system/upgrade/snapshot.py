"""The stand-in GitHub as JSON, so that a later version of it can go on where an earlier one stopped."""

import dataclasses
import tempfile
import zlib
from pathlib import Path

from autodev.app.testing.github import checks, ci, host, issues, objects, pulls, repository, reviews
from autodev.app.testing.github.git import Git
from support.world import lint

MODULES = (checks, ci, host, issues, objects, pulls, repository, reviews)
CLASSES = {name: kind for module in MODULES for name, kind in vars(module).items()}


def save(github):
    numbers = {id(github): "github", id(lint): "lint"}

    def encode(value):
        if id(value) in numbers:
            return {"@": numbers[id(value)]}
        if isinstance(value, Git):
            return {"git": encode(_contents(value))}
        if dataclasses.is_dataclass(value):
            numbers[id(value)] = number = len(numbers)
            defaults = _defaults(type(value))
            own = {name: held for name, held in vars(value).items() if name not in defaults or held != defaults[name]}
            return {"class": type(value).__name__, "#": number, **{name: encode(held) for name, held in own.items()}}
        if isinstance(value, dict):
            return {"dict": encode([list(pair) for pair in value.items()])}
        if isinstance(value, tuple):
            return {"tuple": type(value).__name__, "of": encode(list(value))}
        return [encode(item) for item in value] if isinstance(value, list) else value

    state = {name: encode(getattr(github, name)) for name in ("accounts", "repositories", "installations")}
    return state | {"next_id": github.new_id()}


def load(github, state):
    """A field that the stand-in has gained since gets its default."""
    made = {"github": github, "lint": lint}

    def decode(value):
        match value:
            case {"@": number}:
                return made[number]
            case {"class": name, "#": number, **own}:
                made[number] = thing = object.__new__(CLASSES[name])
                vars(thing).update(_defaults(CLASSES[name]))
                vars(thing).update({field: decode(held) for field, held in own.items()})
                return thing
            case {"git": contents}:
                return _git(github, **decode(contents))
            case {"dict": pairs}:
                return dict(decode(pairs))
            case {"tuple": name, "of": items}:
                return CLASSES[name](*decode(items)) if name in CLASSES else tuple(decode(items))
        return [decode(item) for item in value] if isinstance(value, list) else value

    for name in ("accounts", "repositories", "installations"):
        setattr(github, name, decode(state[name]))
    for repo in github.repositories:
        for number, run in enumerate(repo.workflow_runs, 1):  # The release's runs had no number.
            run.number = number
    while github.new_id() < state["next_id"]:
        pass


def _defaults(kind):
    fields, missing = dataclasses.fields(kind), dataclasses.MISSING
    made = {field.name: field.default_factory() for field in fields if field.default_factory is not missing}
    return made | {field.name: field.default for field in fields if field.default is not missing}


def _loose(folder, sha):
    return folder / "objects" / sha[:2] / sha[2:]


def _contents(git):
    refs = (path for path in (git.folder / "refs").rglob("*") if path.is_file())
    return {
        "blobs": [blob.decode() for blob in git.objects.blobs.values()],
        "trees": list(git.objects.trees.values()),
        # A signed commit cannot be made again from its fields.
        "commits": [
            [commit, zlib.decompress(_loose(git.folder, sha).read_bytes()).decode()]
            for sha, commit in git.objects.commits.items()
        ],
        "refs": {str(path.relative_to(git.folder)): path.read_text().strip() for path in refs},
    }


def _git(github, blobs, trees, commits, refs):
    git = Git(Path(tempfile.mkdtemp(".git", dir=github.folder)), "main")
    for blob in blobs:
        git.objects.add_blob(blob)
    for entries in trees:
        git.objects.add_tree(None, entries)
    for commit, raw in commits:
        git.objects.commits[commit.sha] = commit
        (path := _loose(git.folder, commit.sha)).parent.mkdir(exist_ok=True)
        path.write_bytes(zlib.compress(raw.encode()))
    for ref, sha in refs.items():
        git.write_ref(ref, sha)
    return git
