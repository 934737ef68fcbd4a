"""Go modules."""

from autodev.agents.projects.folder import Folder, first_match
from autodev.agents.projects.project import Check, Package, Tool

_CHECKS = (Check("gofmt", "gofmt -w", True, True, (".go",)), Check("go vet", "go vet ./...", suffixes=(".go",)))


async def find(folder: Folder) -> list[Package]:
    if not folder.has("go.mod"):
        return []
    module = await folder.text("go.mod")
    # To Go itself, both lines name the oldest release that will do.
    version = first_match(r"^toolchain go(\d+(?:\.\d+)*)", module) or first_match(r"^go (\d+(?:\.\d+)*)", module)
    downloads = first_match(r"^(require)\b", module) and not folder.has("vendor/modules.txt")
    return [
        Package(
            folder.name,
            ("go mod download",) if downloads else (),
            "go test ./...",
            _CHECKS,
            tools=(Tool("go", version, True, folder.path("go.mod")),),
            inputs=tuple(map(folder.path, ("go.mod", "go.sum", "go.work", "go.work.sum"))),
        )
    ]
