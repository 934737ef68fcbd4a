"""The dashboard's settings."""

from pydantic import Field, SecretStr

from autodev.app.core.settings import FromEnvironment, HttpUrl


class DashboardSettings(FromEnvironment):
    """The dashboard."""

    client_id: str | None = Field(None, description="The App's client id, for signing in with GitHub.")
    client_secret: SecretStr | None = Field(None, description="The App's client secret.")
    dashboard_url: HttpUrl | None = Field(None, description="Where browsers reach the dashboard, with no path.")
    dashboard_host: str | None = Field(None, description="The address for the dashboard's own port.")
    dashboard_port: int | None = Field(None, ge=0, le=65535, description="A port of its own. The API is on both.")
    proxies: int = Field(0, ge=0, description="How many entries your proxies add to `X-Forwarded-For`.")
    figures_seconds: float = Field(60, ge=1, description="How often figures, search and alerts are updated.")
