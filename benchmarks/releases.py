"""Source distributions from the package index, for the benchmarks that need real code."""

import hashlib
import sys
import tarfile
import tempfile
from pathlib import Path

from pypi_simple import PyPISimple

CACHE = Path(tempfile.gettempdir(), "autodev-releases")


def unpack(release: dict[str, str], cache: Path) -> Path:
    cache.mkdir(parents=True, exist_ok=True)
    archive, folder = cache / release["filename"], cache / f"{release['package']}-{release['version']}"
    if not archive.exists():
        with PyPISimple() as index:
            packages = index.get_project_page(release["package"]).packages
            index.download_package(next(p for p in packages if p.filename == archive.name), archive, verify=False)
    if hashlib.sha256(archive.read_bytes()).hexdigest() != release["sha256"]:
        sys.exit(f"{archive} has the wrong SHA-256. Delete it and run this again.")
    if not folder.exists():
        with tarfile.open(archive) as tar:
            tar.extractall(f"{folder}.partial", filter="data")
        Path(f"{folder}.partial").rename(folder)
    return next(folder.iterdir())
