"""Choose an archive's files for the job: what its sender would have committed, less secrets, which are never stored."""

import asyncio
import codecs
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from autodev.agents.guards import matches
from autodev.agents.workspace.git import SYMLINK
from autodev.handlers.features.jobs import packs
from autodev.handlers.features.jobs.archive import MOST_RULE_BYTES, BadArchive, Member, Unpacked, shown

MOST_NAMED = 30
SECRETS, IGNORED = "Left out as secrets", "Left out because git ignores them"
_NAMES = (
    *(".env", ".env[._~-]*", "*.env", ".envrc", ".flaskenv", ".dev.vars", "*.tfstate", "*.tfstate.backup", "*.tfvars"),
    *("*.pem", "*.key", "*.p8", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.kdbx"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".ssh/", ".gnupg/", ".aws/", "**/.kube/config", "kubeconfig"),
    *(".netrc", "_netrc", ".pypirc", ".pgpass", ".htpasswd", ".git-credentials", "**/.docker/config.json"),
    *("credentials.json", "secrets.json", "secrets.toml", "secrets.yml", "secrets.yaml"),
    *(".s3cfg", ".boto", ".my.cnf", ".vault-token", ".dockercfg", "*.tfvars.json", "client_secret*.json"),
    *("**/.cargo/credentials*", "**/.gem/credentials"),
)
_TEMPLATE = re.compile(r"(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults?|schema)([._-]|$)")
# A key under any name: alone, after a certificate or comments, or in a service account's JSON.
# Code that holds one as a string is no key file.
_KEY = re.compile(
    rb"(\A\W*|\A(#.*\n|\s)*+(Bag Attributes(?s:.*)|-----BEGIN (?s:.*))?)-----BEGIN [A-Z0-9 ]*PRIVATE KEY"
    rb'|"private_key"\s*:\s*"-----BEGIN [A-Z ]*PRIVATE KEY|\APuTTY-User-Key-File|\A(#.*\n|\s)*+AGE-SECRET-KEY-1'
)
_REGISTRY_SETTINGS = (".npmrc", ".yarnrc", ".yarnrc.yml")
_REGISTRY_LOGIN = re.compile(rb"(?i)(_auth|authtoken|authident|_password)\"?\s*[=:\s]\s*[\"']?[\w+/]")
_READ_BYTES = 8192


@dataclass(frozen=True)
class Selection:
    members: list[Member]
    submodules: list[str]
    notes: list[str]


async def select(found: Unpacked) -> Selection:
    """Choose the files to commit, with notes on what is left out. Raises `BadArchive`."""
    secrets = await asyncio.to_thread(
        lambda: {each.path for each in found.members if is_secret(each.path, each.content)}
    )
    rules = await asyncio.to_thread(_ignore_rules, found)
    ignored = await packs.ignored([each.path for each in found.members], rules) - secrets if rules else set()
    kept = [each for each in found.members if each.path not in secrets and each.path not in ignored]
    folders = {str(folder) for each in kept for folder in PurePosixPath(each.path).parents}
    notes = [f"{why}: {_listed(paths, folders)}." for why, paths in ((SECRETS, secrets), (IGNORED, ignored)) if paths]
    if not kept:
        raise BadArchive(" ".join(["No file of the archive is left.", *notes]))
    return Selection(kept, _submodules(kept, folders), notes)


def _ignore_rules(found: Unpacked) -> dict[str, bytes]:
    """The content of each ignore file, by the path at which git looks for it."""
    files = [each for each in found.members if each.mode != SYMLINK and each.path.lower().endswith(".gitignore")]
    rules = {re.sub(r"(?i)\.gitignore$", ".gitignore", each.path): _read(each.content) for each in files}
    if found.excludes:  # A later rule outranks an earlier one, as .gitignore outranks this file.
        rules[".gitignore"] = _read(found.excludes) + b"\n" + rules.get(".gitignore", b"")
    return rules


def _read(file: Path) -> bytes:
    """Read a file of rules as UTF-8. PowerShell's `>` writes UTF-16."""
    if file.stat().st_size > MOST_RULE_BYTES:
        raise BadArchive("One of git's settings files in the archive, such as .gitignore, is over 1 MB.")
    data = file.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    return re.sub(rb"\r\n?", b"\n", data.removeprefix(codecs.BOM_UTF8))


def _submodules(kept: Sequence[Member], folders: Collection[str]) -> list[str]:
    """The submodules that came without their files, as all do from GitHub's download button."""
    files = {each.path: each.content for each in kept}
    declared = _read(files[".gitmodules"]).decode(errors="replace") if ".gitmodules" in files else ""
    paths = set(map(PurePosixPath, re.findall(r'(?m)^[ \t]*path[ \t]*=[ \t]*"?([^"\n\0]*[^"\s\0])', declared)))
    free = (path for path in paths if not any(str(each) in files for each in (path, *path.parents)))
    return sorted(str(path) for path in free if str(path) not in folders)


def _listed(paths: Collection[str], folders: Collection[str]) -> str:
    """The note that names what was left out. A folder of which nothing is left stands for its files."""
    outermost = {
        next((f"{folder}/" for folder in PurePosixPath(path).parents[-2::-1] if str(folder) not in folders), path)
        for path in paths
    }
    names = [shown(name) for name in sorted(outermost, key=lambda name: (name.count("/"), name))]
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more


def is_secret(path: str, content: Path) -> bool:
    name = path.lower().rpartition("/")[2]
    if matches(path.lower(), _NAMES) and not ("env" in name and _TEMPLATE.search(name)):
        return True
    with content.open("rb") as file:
        start = file.read(_READ_BYTES)
    return bool(_KEY.search(start) or (name in _REGISTRY_SETTINGS and _REGISTRY_LOGIN.search(start)))
