"""Detecting a file's clock from the times at which its weeks open and close.

Currencies trade from Sunday 17:00 to Friday 17:00 in New York. Metals and indices open an hour later, and
pause for that hour every day. Clocks that differ only in their daylight saving are told apart by the weeks
in March and October when America has changed and Europe has not.
"""

from dataclasses import dataclass, replace

import numpy as np

from barsmith.core.arrays import Array, Mask
from barsmith.market.clocks import BROKER, Clock, Slip, Times, clock
from barsmith.market.timeframes import DAY, HOUR, MINUTE, WEEK

BROKERS = ("NY+7", "Europe/Athens")
OTHERS = ["UTC", "NY", "UTC+2", "UTC+3", "Europe/Berlin", "Europe/London", "America/Chicago"]
OTHERS += ["America/Los_Angeles", "Australia/Sydney", "UTC+5:30"]
OTHERS += [f"UTC{hours:+}" for hours in range(-8, 13)]
SATURDAY = 2 * DAY  # 1970 began on a Thursday
SLACK = 20 * MINUTE
# Penalties for one weekly open or close on a candidate clock. A broker may have shorter hours than the market
# (SHORT), and many drop the bars before their own Monday (SLIGHT). None trades while the market is SHUT.
SLIGHT, SHORT, SHUT = 0.2, 1.0, 3.0
PAUSE_WEIGHT = 0.1
WEEKS_PER_YEAR, RUN_WEEKS = 52, 4
FOREVER = 2**62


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

    def latest(self) -> "Weeks":
        """The last year, whose clock is the one that live bars will have."""
        return self.part(self.lasts > self.lasts.max(initial=0) - WEEKS_PER_YEAR * WEEK)

    def misfit(self, candidate: Clock) -> Array:
        """For each weekend and pause, 0 if on this clock it begins and ends when the market's does."""
        closing, opening = self._misfits(candidate)
        return closing + opening

    def _misfits(self, candidate: Clock, delay: Times | int = 0) -> tuple[Array, Array]:
        """Of the closings and of the openings, if the times are `delay` seconds late."""
        period = np.where(self.is_weekend, WEEK, DAY)

        def lateness(times: Times, due: int) -> Times:
            return (candidate.convert(times, BROKER) - delay - due + period // 2) % period - period // 2

        slack = SLACK if self.bar < SLACK else 0
        last, first = lateness(self.lasts, SATURDAY), lateness(self.firsts, SATURDAY + 2 * DAY)
        closing = np.select([last >= slack, last + self.bar < -SLACK], [SHUT, SHORT])
        late = first - HOUR * self.opens_late
        at_midnight = (self.firsts % DAY <= HOUR * self.opens_late + SLACK) & (late <= 3 * HOUR + SLACK)
        tests = [first + self.bar <= -slack, late + self.bar <= -slack, (late > SLACK) & at_midnight]
        return closing, np.select([*tests, late > SLACK], [SHUT, SHORT, SLIGHT, SHORT])

    def score(self, candidate: Clock) -> float:
        return round(float(self.misfit(candidate) @ np.where(self.is_weekend, 1, PAUSE_WEIGHT)), 6)

    def best(self, favourite: str | None = None) -> Clock | None:
        """The clock that fits best, or None if none fits or the best ones give different times."""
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

    def slips(self, claimed: Clock) -> tuple[Slip, ...]:
        """The runs of weeks that fit better on another clock than the claimed one."""
        if not self.misfit(claimed).any():
            return ()
        delays, _ = self._delays(claimed)
        known = np.flatnonzero(~np.isnan(delays))
        saturdays = np.r_[self.lasts[self.is_weekend], self.lasts.max(initial=0) + WEEK][known] + DAY
        # A run includes the neighbouring weeks that give no evidence, such as holidays.
        starts, ends = np.r_[-FOREVER, saturdays], np.r_[saturdays[1:] - WEEK, FOREVER]
        slips = []
        for delay in set(delays[known]) - {0}:
            weeks = np.flatnonzero(delays[known] == delay)
            for run in np.split(weeks, np.flatnonzero(np.diff(weeks) > RUN_WEEKS) + 1):
                slips.append(Slip(int(starts[run[0]]), int(ends[run[-1]]), int(delay)))
        return tuple(sorted(slips))

    def rules_out(self, claimed: Clock, tolerance: int = 0) -> bool:
        """Whether, on this clock, over a quarter of the weeks have bars while the market is shut.

        A short week proves nothing, as a broker may have shorter hours than the market.
        """
        if not (self.misfit(claimed) >= SHUT).any():
            return False
        delays, shut = self._delays(claimed)
        wrong = np.abs(delays[shut & (np.abs(delays) > tolerance)])
        return len(wrong) > self.weekends / 4 and bool(wrong.sum() > HOUR)  # once by an hour is a stray tick

    def _delays(self, claimed: Clock) -> tuple[Array, Mask]:
        """How late each week is (NaN if that is not clear), and whether it trades while the market is shut.

        A week ends at each weekend, and one more follows the last.
        """
        weekends = self.part(self.is_weekend)
        step = HOUR if self.bar >= HOUR else HOUR // 2
        options = np.array(sorted(range(-16 * HOUR, 16 * HOUR + 1, step), key=abs))
        closing, opening = weekends._misfits(claimed, options[:, None])
        whole = np.zeros(len(weekends.lasts) + 1, bool)
        whole[1:-1] = weekends.lasts[1:] - weekends.firsts[:-1] < WEEK
        opening[:, :-1] *= whole[1:-1]
        misfit = np.pad(closing, ((0, 0), (0, 1))) + np.pad(opening, ((0, 0), (1, 0)))
        best = misfit.argmin(0)
        delays, least, shut = options[best], misfit.min(0), misfit[0] >= SHUT
        clear = least < np.where(shut, SHUT, SHORT)
        # Holidays and missing bars move single weeks. A wrong clock moves many, or several in a row.
        moved, run = clear & (delays != 0), np.ones(RUN_WEEKS)
        in_a_run = np.convolve(np.convolve(moved, run) == RUN_WEEKS, run, "valid") > 0
        alike = np.bincount(best, moved, len(options))[best]
        clear &= ~moved | in_a_run | (alike >= max(2, len(delays) / 25))
        clear &= whole if (clear & whole).any() else moved  # one end of a week fits many clocks
        return np.where(clear, delays, np.nan), shut
