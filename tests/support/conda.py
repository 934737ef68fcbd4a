"""A small conda channel, as pages for `serve`."""

import hashlib
import io
import json
import tarfile

PLACEHOLDER = "/opt/anaconda1anaconda2anaconda3"


def package(name, version, files, depends=()):
    """Each file is a program, in which `PLACEHOLDER` stands for the prefix."""
    index = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": list(depends)}
    index |= {"subdir": "noarch", "noarch": "generic"}
    patched = {"path_type": "hardlink", "file_mode": "text", "prefix_placeholder": PLACEHOLDER}
    paths = {"paths_version": 1, "paths": [{"_path": path, **patched} for path in files]}
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:bz2") as tar:
        for path, text in {"info/index.json": json.dumps(index), "info/paths.json": json.dumps(paths), **files}.items():
            entry = tarfile.TarInfo(path)
            entry.size, entry.mode = len(text), 0o755
            tar.addfile(entry, io.BytesIO(text.encode()))
    content = archive.getvalue()
    return index | {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}, content


def nodejs(version, depends=()):
    """Its program prints its version and prefix. Its install script would leave a file there."""
    files = {"bin/node": f"#!/bin/sh\necho {version} {PLACEHOLDER}", "bin/.nodejs-post-link.sh": "touch $PREFIX/ran"}
    return package("nodejs", version, files, depends)


def channel(*packages):
    named = {"{name}-{version}-0.tar.bz2".format(**index): (index, content) for index, content in packages}
    listing = {"info": {"subdir": "noarch"}, "packages": {name: index for name, (index, _) in named.items()}}
    pages = {f"/forge/noarch/{name}": content for name, (_, content) in named.items()}
    return pages | {"/forge/noarch/repodata.json": json.dumps(listing).encode()}
