"""Anthropic's models on Amazon Bedrock and on Google's Vertex AI."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import anthropic

from autodev.agents.models import Conversation, ModelRequest, ModelUnavailable, UserTurn
from autodev.agents.models.anthropic import CACHED, Client, Json, MessagesBackEnd
from autodev.agents.models.backend import CHECK_SECONDS, Fault
from autodev.agents.models.prices import Price

REGIONAL_MARKUP = 1.1  # Vertex's, which the bundled prices leave out. Bedrock's is in them.


class _Cloud(MessagesBackEnd[Client]):
    def _cached(self, body: Json) -> Json:
        """Mark the last block for the cache, since neither cloud takes `cache_control` on the whole request."""
        last = [message for message in body["messages"] if message["role"] == "user"][-1]
        last["content"][-1]["cache_control"] = CACHED
        return body

    async def _check(self, name: str) -> str:
        """Ask for one token, since no free request shows that these credentials may use this model."""
        async with asyncio.timeout(CHECK_SECONDS):
            if not await self._respond(ModelRequest(name, Conversation("", (UserTurn("Hi"),)), 1)):
                raise ModelUnavailable("The model's reply was cut short.")
        return f"{name} answers"

    def _fault(self, error: Exception) -> Fault:
        if isinstance(error, TimeoutError):
            return Fault("It gave no answer in time.", connection="timed out")
        return super()._fault(error)


@dataclass(frozen=True)
class AwsAccess:
    """How to reach Bedrock. With nothing but a region, boto3 looks for credentials in its usual places."""

    region: str | None
    base_url: str | None = None
    profile: str | None = None
    key_id: str | None = None
    secret_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)


class BedrockModel(_Cloud[anthropic.AsyncAnthropicBedrock]):
    credentials = "the AWS credentials"
    address = "AWS_REGION"

    def __init__(self, access: AwsAccess, prices: Mapping[str, Price], missing: str | None) -> None:
        super().__init__(prices, missing)
        self._access = access

    def _connect(self) -> anthropic.AsyncAnthropicBedrock:
        access = self._access
        signing = AwsAccess(None) if access.api_key else access  # The SDK refuses both at once.
        return anthropic.AsyncAnthropicBedrock(
            aws_region=access.region,
            base_url=access.base_url,
            api_key=access.api_key,
            aws_profile=signing.profile,
            aws_access_key=signing.key_id,
            aws_secret_key=signing.secret_key,
            aws_session_token=signing.session_token,
            max_retries=0,
        )


@dataclass(frozen=True)
class GoogleAccess:
    """How to reach Vertex AI. With no token and no file, google-auth looks for the default credentials."""

    project: str
    region: str
    base_url: str | None = None
    credentials_file: Path | None = None
    access_token: str | None = field(default=None, repr=False)


class VertexModel(_Cloud[anthropic.AsyncAnthropicVertex]):
    credentials = "GOOGLE_APPLICATION_CREDENTIALS"
    address = "CLOUD_ML_REGION"

    def __init__(self, access: GoogleAccess, prices: Mapping[str, Price], missing: str | None) -> None:
        super().__init__(prices, missing)
        self._access = access
        self.markup = 1 if access.region == "global" else REGIONAL_MARKUP
        if access.access_token:
            self.credentials = "CLOUDSDK_AUTH_ACCESS_TOKEN"

    def _connect(self) -> anthropic.AsyncAnthropicVertex:
        import google.auth

        access, credentials = self._access, None
        if access.credentials_file and not access.access_token:
            credentials, _ = google.auth.load_credentials_from_file(  # type: ignore[no-untyped-call]
                access.credentials_file.expanduser(), scopes=["https://www.googleapis.com/auth/cloud-platform"]
            )
        return anthropic.AsyncAnthropicVertex(
            project_id=access.project,
            region=access.region,
            base_url=access.base_url,
            access_token=access.access_token,
            credentials=credentials,
            max_retries=0,
        )

    def _fault(self, error: Exception) -> Fault:
        from google.auth.exceptions import TransportError

        if isinstance(error, TransportError) or getattr(error, "retryable", False):
            return Fault("Google gave no access token.", connection="failed")
        return super()._fault(error)
