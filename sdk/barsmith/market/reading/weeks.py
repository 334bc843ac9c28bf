"""Telling a file's clock from where its weeks open and close.

Currencies trade from Sunday 17:00 to Friday 17:00 in New York. Metals and indices open an hour later, and
pause for that hour every day. Clocks that differ only in their daylight saving are told apart by the weeks
in March and October when America has changed and Europe has not.
"""

from dataclasses import dataclass, replace

import numpy as np

from barsmith.market.clocks import BROKER, Clock, Times, clock
from barsmith.market.reading.table import Floats
from barsmith.market.timeframes import DAY, HOUR, MINUTE, WEEK

BROKERS = ("NY+7", "Europe/Athens")
OTHERS = ["UTC", "NY", "UTC+2", "UTC+3", "Europe/Berlin", "Europe/London", "America/Chicago"]
OTHERS += ["America/Los_Angeles", "Australia/Sydney", "UTC+5:30"]
OTHERS += [f"UTC{hours:+}" for hours in range(-8, 13)]
SATURDAY = 2 * DAY  # 1970 began on a Thursday
SLACK = 20 * MINUTE
# What one opening or closing counts against a clock. A broker may trade less than the market, and many drop
# the bars before their own Monday; none trades while the market is shut.
SLIGHT, SHORT, SHUT = 0.2, 1.0, 3.0
PAUSE_WEIGHT = 0.1


@dataclass
class Weeks:
    """The last bar before each weekend or daily pause, and the first bar after it."""

    lasts: Times
    firsts: Times
    bar: int
    opens_late: bool

    @classmethod
    def of(cls, times: Times, bar: int) -> "Weeks":
        gaps = np.flatnonzero(np.diff(times) > bar + 50 * MINUTE) if bar < DAY else np.array([], int)
        lasts, firsts = times[gaps], times[gaps + 1]
        idle = firsts - lasts - bar
        on_saturday = (lasts + idle // 2 - SATURDAY + 6 * HOUR) % WEEK < 2 * DAY + 6 * HOUR
        weekend = on_saturday & (idle >= 47 * HOUR - 2 * bar) & (idle <= 51 * HOUR + SLACK)
        pause = idle <= HOUR + SLACK
        daily = bool(pause.any() and pause.sum() > 0.4 * np.count_nonzero(np.diff(times // DAY)))
        chosen = weekend | (pause & daily)
        return cls(lasts[chosen], firsts[chosen], bar, opens_late=daily)

    @property
    def is_weekend(self) -> np.ndarray:
        return self.firsts - self.lasts > DAY

    @property
    def weekends(self) -> int:
        return int(self.is_weekend.sum())

    def part(self, which: slice | np.ndarray) -> "Weeks":
        return replace(self, lasts=self.lasts[which], firsts=self.firsts[which])

    def misfit(self, candidate: Clock) -> Floats:
        """For each weekend and pause, 0 if on this clock it begins and ends when the market's does."""
        period = np.where(self.is_weekend, WEEK, DAY)

        def lateness(times: Times, due: int) -> Times:
            return (candidate.convert(times, BROKER) - due + period // 2) % period - period // 2

        slack = SLACK if self.bar < SLACK else 0
        last, first = lateness(self.lasts, SATURDAY), lateness(self.firsts, SATURDAY + 2 * DAY)
        closing = np.select([last >= slack, last + self.bar < -SLACK], [SHUT, SHORT])
        late = first - HOUR * self.opens_late
        at_midnight = (self.firsts % DAY <= HOUR * self.opens_late + SLACK) & (late <= 3 * HOUR + SLACK)
        tests = [first + self.bar <= -slack, late + self.bar <= -slack, (late > SLACK) & at_midnight]
        return closing + np.select([*tests, late > SLACK], [SHUT, SHORT, SLIGHT, SHORT])

    def score(self, candidate: Clock) -> float:
        return round(float(self.misfit(candidate) @ np.where(self.is_weekend, 1, PAUSE_WEIGHT)), 6)

    def best(self, favourite: str | None = None) -> Clock | None:
        """The clock that fits best, or None if none fits or those that do disagree about the file."""
        if not len(self.lasts):
            return None
        likely = [favourite, *BROKERS] if favourite else [*BROKERS]
        scores: dict[Clock, float] = {}
        for candidate in map(clock, [*likely, *OTHERS] if self.weekends else likely):
            scores[candidate] = self.score(candidate)
            if scores[candidate] == 0 and candidate.name in likely:
                return candidate
        winner, *rivals = (candidate for candidate in scores if scores[candidate] == min(scores.values()))
        misfit = self.misfit(winner)[self.is_weekend]
        if not self.weekends or np.mean(misfit <= SHORT) <= 0.5:
            return None
        if winner.name in likely:
            return winner
        agreed = all((rival.convert(self.lasts, winner) == self.lasts).all() for rival in rivals)
        return winner if agreed and (self.weekends > 1 or not misfit.any()) else None

    def contradicts(self, given: Clock) -> Clock | None:
        """The clock that the weeks show, if it fits them clearly better than the given one."""
        shown = self.best(given.name) if self.weekends else None
        return shown if shown and self.score(given) - self.score(shown) > SHORT / 2 else None

    def change(self, main: Clock) -> tuple[Clock, int, int] | None:
        """Another clock that a long run of weeks follows, and from when until when."""
        weeks = self.part(self.is_weekend)
        # The run is the one in which weekends that fit badly most outnumber the others.
        balance = np.r_[0, np.where(weeks.misfit(main) >= SHORT, 1, -1).cumsum()]
        lead = balance - np.minimum.accumulate(balance)
        end = int(lead.argmax())
        run = weeks.part(slice(int(balance[: end + 1].argmin()), end))
        other = run.contradicts(main) if lead[end] >= 8 else None
        return (other, int(run.lasts[0]), int(run.firsts[-1])) if other else None
