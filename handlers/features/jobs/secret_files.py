"""Which files of an archive are secrets. They are never stored, so no model and no command can read them."""

import re
from pathlib import Path

from autodev.agents.guards.rules import matches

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


def is_secret(path: str, content: Path) -> bool:
    name = path.lower().rpartition("/")[2]
    if matches(path.lower(), _NAMES) and not ("env" in name and _TEMPLATE.search(name)):
        return True
    with content.open("rb") as file:
        start = file.read(_READ_BYTES)
    return bool(_KEY.search(start) or (name in _REGISTRY_SETTINGS and _REGISTRY_LOGIN.search(start)))
