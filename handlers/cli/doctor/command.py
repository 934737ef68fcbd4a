"""`autodev doctor`."""

from typing import Annotated

import typer


def doctor(
    owner: Annotated[str | None, typer.Argument(help="With --org: only this owner's repositories.")] = None,
    org: Annotated[bool, typer.Option("--org", help="Report on each repository instead. No model is called.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check credentials, permissions, webhooks, the model, the sandbox and the disk, and give each fault's cure."""
    import asyncio
    import json

    from autodev.app.core.logs import Redactor
    from autodev.app.core.settings import read_environment
    from autodev.handlers.cli.doctor.repositories import check_repositories
    from autodev.handlers.cli.doctor.service import check_service
    from autodev.handlers.cli.terminal import printable

    environ = read_environment()
    findings = asyncio.run(check_repositories(environ, owner) if org or owner else check_service(environ))
    if as_json:
        report = json.dumps([vars(finding) for finding in findings], indent=2)
    else:
        report = "\n".join(finding.as_text() for finding in findings)
    print(printable(Redactor(environ)(report)))
    raise typer.Exit(1 if any(finding.cure for finding in findings) else 0)
