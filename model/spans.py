"""Lengths of time, as people write them."""

import re

_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}


def read_span(text: str) -> float | None:
    """Seconds, from `90`, `30m` or `1.5d`."""
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,9})?) ?([smhdw]?)", text.strip(), re.ASCII)
    return float(found[1]) * _UNITS[found[2] or "s"] if found else None


def write_span(seconds: float) -> str:
    """Exactly, as `read_span` takes it."""
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:g}{unit}"


def rough_span(seconds: float) -> str:
    """To two units, such as `3 h 20 min`."""
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    days, rest = divmod(round(seconds), 86400)
    parts = [(days, "d"), (rest // 3600, "h"), (rest % 3600 // 60, "min"), (rest % 60, "s")]
    first = next(index for index, (count, _) in enumerate(parts) if count)
    return " ".join(f"{count:,} {unit}" for count, unit in parts[first : first + 2] if count)
