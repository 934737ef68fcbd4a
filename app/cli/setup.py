"""`autodev setup`: registering the App."""

import sys
from typing import Annotated

import typer

from autodev.app.core.errors import SetupError

commands = typer.Typer()


@commands.command()
def setup(
    org: Annotated[str | None, typer.Option(help="Register the App for this organisation, not for yourself.")] = None,
    url: Annotated[
        str | None, typer.Option(help="Where GitHub can reach this service. Without it, AutoDev polls for events.")
    ] = None,
    github_url: Annotated[str | None, typer.Option(help="For Enterprise Server: https://HOST/api/v3.")] = None,
    teams: Annotated[bool, typer.Option(help="Also ask to read teams, for `allowed_teams` and team reviews.")] = False,
    public: Annotated[
        bool, typer.Option(help="Let other accounts install the App, and outside collaborators sign in.")
    ] = False,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    port: Annotated[int, typer.Option(min=0, max=65535, help="For the page, which listens on loopback.")] = 0,
) -> None:
    """Register the GitHub App in your browser, and save its credentials in .env."""
    import asyncio
    import os
    import webbrowser
    from pathlib import Path

    from autodev.app.core.settings import DashboardSettings, ServiceSettings, is_tracked, read_environment
    from autodev.app.github.api import Hosts
    from autodev.app.web.public_url import checked_url, dashboard_origins
    from autodev.app.web.setup import Registration, install_url, register

    if is_tracked(Path(".env")):
        raise SetupError(
            "git tracks .env here, so the credentials could be committed, and AutoDev would not read them. "
            "Run this in another folder, or first `git rm --cached .env` and add .env and *.pem to .gitignore."
        )
    environ = read_environment() | ({"AUTODEV_GITHUB_URL": github_url} if github_url else {})
    settings = ServiceSettings.load(environ)
    if settings.app_id:
        raise SetupError(f"AUTODEV_APP_ID is already {settings.app_id}. Remove it to register another App.")
    url = None if url is None else checked_url(url, Hosts(settings.github_url.rstrip("/")))
    dashboards = dashboard_origins(url, settings, DashboardSettings.load(environ))
    if not os.access(".env" if Path(".env").exists() else ".", os.W_OK):
        raise SetupError("The credentials go into .env here, which cannot be written. Run this in another folder.")

    def announce(page: str) -> None:
        print(f"Open this page to register the App:\n{page}", file=sys.stderr, flush=True)
        if browser:
            webbrowser.open(page)

    wanted = Registration(settings, Path.cwd(), org, url, dashboards, teams, public, set(environ))
    app = asyncio.run(register(wanted, port, announce))
    print(f"Registered {app['slug']}, and saved its credentials in .env.\nInstall it at {install_url(app)}")
    if not app["webhook_secret"]:
        print("GitHub gave no webhook secret. Copy AUTODEV_WEBHOOK_SECRET from .env into the App's settings.")
    if public and not settings.allowed_repos:
        print("Anyone can install it, but only its owner's repositories are served. AUTODEV_ALLOWED_REPOS sets which.")
    print("Then add ANTHROPIC_API_KEY to .env, and run `autodev doctor` and `autodev serve`.")
    if url:
        print(f"Have a proxy pass {url} on to port {settings.port}.")
    print(f"The dashboard will be at {dashboards[0]}, and shows what is left to set up.")
    print("Sign in there as admin with AUTODEV_ADMIN_TOKEN from .env, or with GitHub once the App is installed.")
