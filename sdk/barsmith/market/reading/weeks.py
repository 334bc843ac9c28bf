"""Telling a file's clock from where its weeks open and close.

Currencies trade from Sunday 17:00 to Friday 17:00 in New York. Metals and indices open an hour later, and
pause for that hour every day. Clocks that differ only in their daylight saving are told apart by the weeks
in March and October when America has changed and Europe has not.
"""

from dataclasses import dataclass

import numpy as np

from barsmith.market.clocks import BROKER, DAY, HOUR, MINUTE, WEEK, Clock, Times, clock

BROKERS = ("NY+7", "Europe/Athens")
OTHERS = ("UTC", "NY", "UTC+2", "UTC+3", "Europe/Berlin", "Europe/London", "America/Chicago")
OTHERS += (
    "America/Los_Angeles",
    "Australia/Sydney",
    "UTC+5:30",
    *(f"UTC{hours:+}" for hours in range(-8, 13)),
)
SATURDAY = 2 * DAY  # 1970 began on a Thursday
SLACK = 20 * MINUTE
# What one opening or closing counts against a clock. A broker may well trade less than the market, and many
# drop the bars before their own Monday; none trades while the market is shut.
NO_SUNDAY, SHORT, SHUT = 0.2, 1.0, 3.0


@dataclass
class Weeks:
    """The last bar before each weekend or daily pause, and the first bar after it."""

    lasts: Times
    firsts: Times
    bar: int
    pauses_daily: bool

    @classmethod
    def of(cls, times: Times, bar: int) -> "Weeks":
        gaps = np.flatnonzero(np.diff(times) > bar + 50 * MINUTE) if bar < DAY else np.array([], int)
        lasts, firsts = times[gaps], times[gaps + 1]
        idle = firsts - lasts - bar
        on_saturday = (lasts + idle // 2 - SATURDAY + 6 * HOUR) % WEEK < 2 * DAY + 6 * HOUR
        weekend = on_saturday & (idle >= 47 * HOUR - 2 * bar) & (idle <= 50 * HOUR + SLACK)
        pause = idle <= HOUR + SLACK
        days = np.count_nonzero(np.diff(times // DAY)) if pause.any() else 0
        pauses_daily = bool(np.count_nonzero(pause) > 0.4 * days)
        chosen = weekend if weekend.any() or not pauses_daily else pause
        return cls(lasts[chosen], firsts[chosen], bar, pauses_daily)

    @property
    def weekends(self) -> int:
        return int(np.count_nonzero(self.firsts - self.lasts > DAY))

    def misfit(self, candidate: Clock) -> np.ndarray:
        """For each weekend, 0 if on this clock it begins and ends when the market's does."""
        period, close, opening = (WEEK, SATURDAY, SATURDAY + 2 * DAY) if self.weekends else (DAY, 0, 0)

        def lateness(times: Times, due: int) -> Times:
            return (candidate.convert(times, BROKER) - due + period // 2) % period - period // 2

        last, first = lateness(self.lasts, close), lateness(self.firsts, opening)
        closing = np.select(
            [last >= (SLACK if self.bar < SLACK else 0), last + self.bar < -SLACK], [SHUT, SHORT]
        )
        late = first - HOUR * self.pauses_daily
        monday = (self.firsts % DAY <= HOUR * self.pauses_daily + SLACK) & (late <= 3 * HOUR)
        tests = [
            first + self.bar <= -SLACK * (self.bar < SLACK),
            late + self.bar < -SLACK // 2,
            (late > SLACK) & monday,
            late > SLACK,
        ]
        return closing + np.select(tests, [SHUT, NO_SUNDAY, NO_SUNDAY, SHORT])

    def best(self, favourite: str | None = None) -> Clock | None:
        """The clock that fits best, or None if none fits or those that do disagree about the file."""
        if not len(self.lasts):
            return None
        names = [favourite] if favourite else []
        names += [*BROKERS, *OTHERS] if self.weekends else BROKERS  # one pause is too little to go further
        scores: dict[Clock, float] = {}
        for candidate in map(clock, names):
            scores[candidate] = round(float(self.misfit(candidate).mean()), 9)
            if scores[candidate] == 0 and candidate.name in (favourite, *BROKERS):
                break
        winner, *rivals = (candidate for candidate, score in scores.items() if score == min(scores.values()))
        if np.mean(self.misfit(winner) <= SHORT) <= 0.5 or (not self.weekends and scores[winner] > NO_SUNDAY):
            return None
        agreed = all((rival.to_utc(self.lasts) == winner.to_utc(self.lasts)).all() for rival in rivals)
        return winner if agreed or winner.name in (favourite, *BROKERS) else None

    def contradicts(self, given: Clock) -> Clock | None:
        """The clock that the weeks show, if it fits them clearly better than the given one."""
        shown = self.best(given.name)
        if shown is None or not self.weekends:
            return None
        return shown if self.misfit(given).sum() - self.misfit(shown).sum() > SHORT / 2 else None
