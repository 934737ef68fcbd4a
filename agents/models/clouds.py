"""Anthropic's models on Amazon Bedrock and on Google's Vertex AI."""

import asyncio
from collections.abc import Mapping
from pathlib import Path
from typing import Any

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


class BedrockModel(_Cloud[anthropic.AsyncAnthropicBedrock]):
    """With nothing but a region, boto3 looks for credentials in its usual places."""

    credentials = "the AWS credentials"
    address = "AWS_REGION"

    def _connect(self) -> anthropic.AsyncAnthropicBedrock:
        return anthropic.AsyncAnthropicBedrock(**self._options)


class VertexModel(_Cloud[anthropic.AsyncAnthropicVertex]):
    """With no token and no file, google-auth looks for the default credentials."""

    credentials = "GOOGLE_APPLICATION_CREDENTIALS"
    address = "CLOUD_ML_REGION"

    def __init__(self, prices: Mapping[str, Price], missing: str | None, file: Path | None, **options: Any) -> None:
        super().__init__(prices, missing, **options)
        self._file = None if options["access_token"] else file
        self.markup = 1 if options["region"] == "global" else REGIONAL_MARKUP
        if options["access_token"]:
            self.credentials = "CLOUDSDK_AUTH_ACCESS_TOKEN"

    def _connect(self) -> anthropic.AsyncAnthropicVertex:
        import google.auth

        credentials = None
        if self._file:
            credentials, _ = google.auth.load_credentials_from_file(  # type: ignore[no-untyped-call]
                self._file.expanduser(), scopes=["https://www.googleapis.com/auth/cloud-platform"]
            )
        return anthropic.AsyncAnthropicVertex(**self._options, credentials=credentials)

    def _fault(self, error: Exception) -> Fault:
        from google.auth.exceptions import TransportError

        if isinstance(error, TransportError) or getattr(error, "retryable", False):
            return Fault("Google gave no access token.", connection="failed")
        return super()._fault(error)
