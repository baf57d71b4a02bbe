"""Make log text safe to pass on: no secrets, and nothing that a terminal would obey."""

import re
from collections.abc import Iterable
from functools import lru_cache

REDACTED = "[redacted]"

# Colour and cursor codes, window titles and hyperlinks; and colour codes as rsyslog escapes them.
ESCAPE_CODES = r"(?:\x1b|#033)\[[0-?]{0,32}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)"
_ESCAPE_CODES = re.compile(ESCAPE_CODES)
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff]")

_SECRET_NAME = (
    r"(?:password|passwd|passphrase|(?<![a-z])pwd(?!=/)|secret|token|credentials?|(?:api|access|private|[_-])key)"
)
_SECRET_VALUE = r"""(?:"[^"]{1,4096}"|'[^']{1,4096}'|["']?[^\s"',;&)}\]]+)"""
# Each pattern keeps its first group, and hides the rest of the match.
_SECRETS = [
    re.compile(pattern)
    for pattern in (
        r"(://[^\s/:@]{0,256}:)(?!\d{1,5}/)\S{1,1024}(?=@)",
        r"(://)[\w-]{20,256}(?=@)",
        r"(?i)(authorization['\"]?\s{0,4}[:=]\s{0,4}['\"]?(?:(?:basic|bearer|token) )?|\bbearer )[\w.~+/=-]{8,}",
        rf"(?i)({_SECRET_NAME}['\"]?(?:\s{{0,4}}[:=]\s{{0,4}}| \.{{3,80}} ))(?!\[redacted\]|None\b){_SECRET_VALUE}",
        rf"(?i)(--[\w-]{{0,32}}{_SECRET_NAME}(?:\s{{1,4}}|', ))(?!-|\[redacted\]){_SECRET_VALUE}",
        r"(?i)([?&](?:sig|signature|x-amz-signature|x-goog-signature|key)=)[^\s&\"']+",
        r"(hooks\.slack\.com/)[\w/]+",
        r"()\b(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_\w{20,}|(?:github_pat_|glpat-|sk-|nvapi-|wandb_v1_|AIza)[\w-]{20,})",
        r"()\b(?:xox[abprs]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|eyJ[\w-]{8,2048}\.eyJ[\w-]{8,}\.[\w-]*)",
        r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----).+",
    )
]
# Plain substring tests are many times cheaper than the patterns, and nearly every line fails them all.
_CACHED_BYTES = 1024
_SECRET_HINTS = (
    *(
        "://",
        "pass",
        "pwd",
        "secret",
        "token",
        "credential",
        "key",
        "authorization",
        "bearer",
        "sig=",
        "signature=",
        "hooks.",
    ),
    *("hf_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "_pat_", "glpat", "sk-", "nvapi", "wandb_v", "aiza", "xox"),
    *("akia", "asia", "eyj"),
)


def without_escape_codes(text: str) -> str:
    return _ESCAPE_CODES.sub("", text) if "\x1b" in text or "#033" in text else text


def printable(text: str) -> str:
    return text if text.isprintable() else _UNPRINTABLE.sub("", without_escape_codes(text))


def redact(text: str) -> str:
    # A storm's lines differ only in their numbers, so without those the answer is usually known already.
    shape = text.encode(errors="replace").translate(None, b"0123456789")
    if (_hints_at_secret if len(shape) > _CACHED_BYTES else _known_to_hint)(shape):
        for secret in _SECRETS:
            text = secret.sub(rf"\1{REDACTED}", text)
    return text


def _hints_at_secret(shape: bytes) -> bool:
    return any(map(shape.decode().lower().__contains__, _SECRET_HINTS))


_known_to_hint = lru_cache(maxsize=1024)(_hints_at_secret)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 or not number else f"{number:.1f}" if number >= 1 else f"{number:.2f}"


def percent(share: float | None) -> str:
    return "unknown" if share is None else f"{share:.1%}"


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    import difflib

    close = difflib.get_close_matches(word, list(known), n=1, cutoff=cutoff)
    return f" (did you mean {close[0]!r}?)" if close else ""
