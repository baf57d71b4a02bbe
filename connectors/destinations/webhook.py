"""Any address that takes JSON. Signed as https://www.standardwebhooks.com describes."""

import base64
import binascii
import hashlib
import hmac
import time
from typing import ClassVar

import aiohttp
import msgspec

from ...model.errors import FirstfaultError
from ...model.notice import Notice
from .base import Destination, Receipt, check_url, request

_ENCODED_KEY = "whsec_"


class Webhook(Destination, tag="webhook"):
    url: str | None = None
    url_file: str | None = None
    secret: str | None = None
    secret_file: str | None = None

    secrets: ClassVar[tuple[str, ...]] = ("url", "secret")
    seconds_between_sends: ClassVar[float] = 0.02

    def check(self) -> None:
        check_url(self.url, "url")
        try:
            self._key()
        except (binascii.Error, ValueError):
            raise FirstfaultError(f"a secret that begins with {_ENCODED_KEY} must go on in base64") from None

    async def send(self, http: aiohttp.ClientSession, notice: Notice, receipt: Receipt, *, notifies: bool) -> Receipt:
        body = msgspec.json.encode(notice)
        # A retry has the same id, so that the receiver can tell.
        name, now = f"msg_{hashlib.sha256(body).hexdigest()[:32]}", str(int(time.time()))
        headers = {"webhook-id": name, "webhook-timestamp": now}
        if key := self._key():
            signature = hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256")
            headers["webhook-signature"] = f"v1,{base64.b64encode(signature).decode()}"
        await request(http, self.url, body, headers)
        return {}

    def _key(self) -> bytes:
        secret = self.secret or ""
        if secret.startswith(_ENCODED_KEY):
            return base64.b64decode(secret.removeprefix(_ENCODED_KEY).rstrip("=") + "==")
        return secret.encode()
