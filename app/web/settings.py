"""The dashboard's settings."""

from pydantic import Field, SecretStr

from autodev.app.core.settings import FromEnvironment, HttpUrl


class DashboardSettings(FromEnvironment):
    client_id: str | None = None
    client_secret: SecretStr | None = None
    dashboard_url: HttpUrl | None = None
    dashboard_host: str | None = None
    dashboard_port: int | None = Field(None, ge=0, le=65535)
    proxies: int = Field(0, ge=0)
    figures_seconds: float = Field(60, ge=1)
