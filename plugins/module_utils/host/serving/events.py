"""What a host decides by itself: kept in its history, and sent to the webhook."""

from __future__ import annotations

from typing import cast

from ...contract import paths
from ...contract.caretaking import SETTINGS, CaretakerSettings, Notice, default_settings
from ...contract.state import THE_HOST, Event
from ...contract.units import now
from ..base import store
from ..base.platform import Launcher, Platform
from ..base.records import Records
from ..base.store import Store

# The same event of the same model is sent once in this time, and its repeats are counted in the next.
QUIET_SECONDS = 3600
# These end a story, and come seldom enough.
_ALWAYS_SENT = (Event.FELL_BACK, Event.CLEARED, Event.PROVEN)
MOST_WAITING = 100
_LONGEST_PAUSE = 900
# Discord takes no more.
_LONGEST_CONTENT = 2000


def settings(platform: Platform) -> CaretakerSettings:
    return cast(CaretakerSettings, {**default_settings(), **(store.parse(platform.read(SETTINGS), SETTINGS) or {})})


def tell(platform: Platform, event: Event, model: str, text: str) -> None:
    """Record a decision of the host's own. That must not keep the host from acting on it, so it never raises."""
    try:
        Records(platform).note(event, THE_HOST, text)
        notice = Notice(event=event, model=model, text=text, at=now())
        if settings(platform)["webhook"]:
            Store(platform).save(f"outbox/{platform.time():020.9f}.json", notice, may_wait=True)
    except OSError as error:
        print(f"sparkfleet: {event}: {text} (not recorded: {error})", flush=True)


class Courier:
    """Sends the waiting events in their order. One that the webhook does not take waits, also across a boot."""

    def __init__(self, platform: Launcher) -> None:
        self.platform, self.store = platform, Store(platform)
        self.sent_at: dict[tuple[Event, str], float] = {}
        self.repeats: dict[tuple[Event, str], int] = {}
        self.pause = self.paused_until = 0.0

    def _waiting(self) -> list[str]:
        on_disk = [f"outbox/{name}" for name in self.platform.names(paths.STATE / "outbox") if name.endswith(".json")]
        return sorted({*on_disk, *(name for name in self.store.waiting() if name.startswith("outbox/"))})

    def _send(self, notice: Notice) -> bool:
        """Send one event or count it as a repeat, and say whether it is done with."""
        chosen, topic, clock = settings(self.platform), (notice["event"], notice["model"]), self.platform.monotonic()
        if not chosen["webhook"]:
            return True
        is_recent = topic in self.sent_at and clock - self.sent_at[topic] < QUIET_SECONDS
        if is_recent and notice["event"] not in _ALWAYS_SENT:
            self.repeats[topic] = self.repeats.get(topic, 0) + 1
            return True
        text = f"{chosen['host']}: {notice['text']}"
        if repeats := self.repeats.get(topic):
            text += f" (and {repeats} more like it since the last message)"
        # Slack reads `text`, and Discord `content`.
        message = {"host": chosen["host"], "event": notice["event"], "model": notice["model"], "at": notice["at"]}
        message |= {"text": text, "content": text[:_LONGEST_CONTENT]}
        if why := self.platform.post(chosen["webhook"], message, chosen["proxy"]):
            self.pause = min(self.pause * 2 or 10, _LONGEST_PAUSE)
            self.paused_until = clock + self.pause
            self.platform.log(f"the webhook failed ({why}); the event is kept, and tried again in {self.pause:g} s")
            return False
        self.sent_at[topic], self.repeats[topic], self.pause = clock, 0, 0
        return True

    def deliver(self) -> None:
        waiting = self._waiting()
        for name in waiting[:-MOST_WAITING]:
            self.platform.log("too many events wait for the webhook, so the oldest is dropped; the history has it")
            self.store.remove(name)
        if self.platform.monotonic() < self.paused_until:
            return
        for name in waiting[-MOST_WAITING:]:
            notice = self.store.load(name)
            if notice and not self._send(cast(Notice, notice)):
                return
            self.store.remove(name)
