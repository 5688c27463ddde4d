"""How often one visitor may post to a public page."""

import ipaddress
import math
from collections import OrderedDict
from datetime import datetime

from driftmend.errors import DriftmendError

DEFAULT_PER_MINUTE = 600
_MAX_VISITORS = 100_000


class TooMany(DriftmendError):
    def __init__(self, per_minute: int, retry_after: int) -> None:
        super().__init__(
            f"This page takes {per_minute:,} submissions a minute from one visitor.", "Try again shortly."
        )
        self.retry_after = retry_after


class Rates:
    """A token bucket for each page and visitor, in this process's memory."""

    def __init__(self) -> None:
        self._buckets: OrderedDict[tuple[int, str], tuple[float, float]] = OrderedDict()

    def spend(self, page_id: int, address: str, per_minute: int, moment: datetime) -> None:
        key, now = (page_id, visitor_at(address)), moment.timestamp()
        left, then = self._buckets.pop(key, (per_minute, now))
        left = min(per_minute, left + max(0, now - then) * per_minute / 60)
        self._buckets[key] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _MAX_VISITORS:
            self._buckets.popitem(last=False)
        if left < 1:
            raise TooMany(per_minute, math.ceil((1 - left) * 60 / per_minute))


def visitor_at(address: str) -> str:
    """One IPv6 subscriber has a whole /64 to choose from."""
    if ":" not in address:
        return address
    try:
        parsed = ipaddress.IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or int(parsed) >> 64)
