"""The authorization code flow with one OpenID provider, for staff sign-on and for SMART.

https://openid.net/specs/openid-connect-core-1_0.html#CodeFlowAuth

Authlib makes the requests and checks the ID token's claims. They are sent through `Outbound`,
which bounds each answer and follows no redirect.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from math import inf
from time import monotonic

from authlib.oauth2.client import DEFAULT_HEADERS, OAuth2Client
from authlib.oauth2.rfc6749.parameters import prepare_token_request
from authlib.oidc.core import CodeIDToken
from joserfc.errors import ClaimError
from pydantic import BaseModel, ValidationError

from gravida.auth import tokens
from gravida.auth.attempts import Attempt
from gravida.auth.refusals import SignInRefused
from gravida.auth.tokens import Json, SigningKeys, TokenRefused
from gravida.platform.errors import Unavailable
from gravida.platform.outbound import Outbound, Unanswered
from gravida.platform.settings import MB, ProtectedUrl

DISCOVERY_KEPT_SECONDS = 3600
"""For checking access tokens. A person who signs in always gets a fresh look at the provider."""

_ACCEPT = {"Accept": "application/json"}

logger = logging.getLogger("gravida")


class Metadata(BaseModel):
    """https://openid.net/specs/openid-connect-discovery-1_0.html#ProviderMetadata"""

    issuer: str
    authorization_endpoint: ProtectedUrl
    token_endpoint: ProtectedUrl
    jwks_uri: ProtectedUrl
    userinfo_endpoint: ProtectedUrl | None = None
    scopes_supported: list[str] | None = None
    token_endpoint_auth_methods_supported: list[str] | None = None
    code_challenge_methods_supported: list[str] | None = None


@dataclass(frozen=True)
class Grant:
    """What a code was exchanged for. It lives for one request."""

    claims: Json = field(repr=False)
    """The checked claims of the ID token."""
    response: Json = field(repr=False)

    @property
    def access_token(self) -> str:
        return str(self.response["access_token"])


class Provider:
    def __init__(
        self,
        title: str,
        issuer: str | None,
        client_id: str,
        client_secret: str | None,
        outbound: Outbound,
        seconds: float,
    ) -> None:
        """`title` is what messages call it. Each step of the flow is allowed `seconds`."""
        self.title, self._issuer, self._outbound, self._seconds = title, issuer, outbound, seconds
        self._client: OAuth2Client[None, None] = OAuth2Client(
            None, client_id, client_secret, code_challenge_method="S256"
        )
        self._client_id = client_id
        self._metadata: Metadata | None = None
        self._discovered_at = -inf
        self.keys = SigningKeys(title, self._key_set, seconds)

    @asynccontextmanager
    async def answering(self) -> AsyncIterator[None]:
        """Puts a deadline on the calls inside, and their failure in words for a person."""
        try:
            async with asyncio.timeout(self._seconds):
                yield
        except (Unanswered, TimeoutError) as error:
            why = str(error) or "it did not answer in time"
            logger.warning("Sign-in through %s failed: %s.", self.title, why)
            message = f"Signing in through {self.title} is unavailable: {why}. Try again shortly."
            raise Unavailable(message) from None

    async def discover(self) -> Metadata:
        try:
            self._metadata = Metadata.model_validate(await self._configuration())
        except ValidationError as error:
            name = error.errors()[0]["loc"][0]
            raise Unanswered(f"the {name} that it publishes is missing or unusable") from None
        self._discovered_at = monotonic()
        return self._metadata

    def authorization_url(self, metadata: Metadata, attempt: Attempt, **asked: str) -> str:
        url, _ = self._client.create_authorization_url(
            metadata.authorization_endpoint,
            attempt.state,
            attempt.verifier,
            redirect_uri=attempt.redirect_uri,
            nonce=attempt.nonce,
            **asked,
        )
        return url

    async def redeem(self, attempt: Attempt, callback: Mapping[str, str]) -> Grant:
        """Exchange the code that the browser brought back, and check the ID token."""
        if "error" in callback or not callback.get("code"):
            raise self._refusal(callback.get("error", "no code"))
        async with self.answering():
            metadata = await self._known()
            if callback.get("iss", metadata.issuer) != metadata.issuer:  # RFC 9207
                raise SignInRefused(f"The answer came from another issuer than {self.title}.")
            response = await self._exchange(metadata, attempt, callback["code"])
            if "error" in response:
                raise self._refusal(response["error"])
            if not all(isinstance(response.get(k), str) for k in ("id_token", "access_token")):
                raise SignInRefused(f"No ID token came from {self.title}, so nobody is named.")
            try:
                return Grant(await self._check_id_token(metadata, attempt, response), response)
            except TokenRefused as error:
                raise SignInRefused(
                    f"The ID token from {self.title} is refused: {error}."
                ) from None

    async def userinfo(self, grant: Grant) -> Json:
        """The person's other claims. Call it while `answering`."""
        url = (await self._known()).userinfo_endpoint
        if url is None:
            return {}
        headers = _ACCEPT | {"Authorization": f"Bearer {grant.access_token}"}
        claims, _ = await self._outbound.get(url, headers, MB)
        if claims.get("sub") != grant.claims["sub"]:
            raise SignInRefused(f"The user information from {self.title} is about someone else.")
        return claims

    def _needs_nonce(self, metadata: Metadata) -> bool:
        """Whether an ID token with no nonce is refused. One with a wrong nonce always is."""
        return True

    async def _configuration(self) -> Json:
        return await self._openid_configuration(self._issuer or "")

    async def _openid_configuration(self, issuer: str) -> Json:
        base = issuer.rstrip("/")
        document = await self._get(f"{base}/.well-known/openid-configuration")
        if str(document.get("issuer")).rstrip("/") != base:
            raise Unanswered(f"it says that its issuer is not {issuer}")
        return document

    async def _get(self, url: str) -> Json:
        document, _ = await self._outbound.get(url, _ACCEPT, MB)
        return document

    async def _known(self) -> Metadata:
        if self._metadata and monotonic() - self._discovered_at < DISCOVERY_KEPT_SECONDS:
            return self._metadata
        return await self.discover()

    async def _key_set(self) -> Json:
        return await self._get((await self._known()).jwks_uri)

    async def _exchange(self, metadata: Metadata, attempt: Attempt, code: str) -> Json:
        offered = metadata.token_endpoint_auth_methods_supported or []
        method = self._client.token_endpoint_auth_method
        if method != "none" and method not in offered and "client_secret_post" in offered:
            method = "client_secret_post"
        form = prepare_token_request(
            "authorization_code",
            redirect_uri=attempt.redirect_uri,
            code=code,
            code_verifier=attempt.verifier,
        )
        url, headers, form = self._client.client_auth(method).prepare(
            "POST", metadata.token_endpoint, dict(DEFAULT_HEADERS), form
        )
        return await self._outbound.post(url, headers, form, MB)

    async def _check_id_token(self, metadata: Metadata, attempt: Attempt, response: Json) -> Json:
        token = tokens.read(response["id_token"])
        await tokens.verify(
            token, self.keys, metadata.issuer, self._client_id, ("sub", "iat"), insist=True
        )
        checks_nonce = "nonce" in token.claims or self._needs_nonce(metadata)
        expected = {
            "nonce": attempt.nonce if checks_nonce else None,
            "client_id": self._client_id,
            "access_token": response["access_token"],
        }
        try:
            CodeIDToken(token.claims, token.header, params=expected).validate(
                leeway=tokens.LEEWAY_SECONDS
            )
        except ClaimError as error:
            raise TokenRefused(f"its {error.claim} is wrong or missing") from None
        return token.claims

    def _refusal(self, code: object) -> SignInRefused:
        return SignInRefused(f"You were not signed in by {self.title} ({printable(code, 40)}).")


def printable(claim: object, length: int = 200) -> str:
    """A claim as text that any database, page or log can hold."""
    return "".join(filter(str.isprintable, str(claim)[:length])).strip()


def name_in(claims: Json) -> str | None:
    """What the claims call a person."""
    full = " ".join(str(claims.get(part) or "") for part in ("given_name", "family_name"))
    names = (claims.get("name"), full, claims.get("preferred_username"), claims.get("email"))
    return next(filter(None, (printable(name or "") for name in names)), None)
