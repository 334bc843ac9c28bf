"""The evaluation of a version's skills, as its manifest keeps it. Nothing here imports torch."""

from collections import Counter

from barsmith import Config

STAGE = "skills"
KINDS = ("long", "short", "two-way", "flat")
HEADINGS = ("No.", "Direction", "In market", "Exposure", "Bars held", "Stop, ATR", "Take, ATR", "Skill")
FLAT_BELOW = 0.25  # of the bars
LEAST_TIMES_CHANCE = 5


class Profile(Config):
    skill: tuple[float, ...]
    long: float
    """The share of bars with a buy position."""
    short: float
    exposure: float
    """The mean position, as a share of the largest one."""
    net_exposure: float
    """The same, with a sell counted as negative."""
    holding: float | None
    """Bars from opening a side until it is closed, on average. None if it never trades."""
    stop_loss: float | None
    """The mean distance asked for, in ATRs."""
    take_profit: float | None

    @property
    def kind(self) -> str:
        if self.long + self.short < FLAT_BELOW:
            return "flat"
        if abs(self.net_exposure) < self.exposure / 2:
            return "two-way"
        return "long" if self.net_exposure > 0 else "short"


class SkillEvaluation(Config):
    profiles: tuple[Profile, ...]
    identified: float
    """The share of transitions whose skill is identified correctly among all the profiles."""
    identified_shuffled: float
    """The same when the skills are assigned to the transitions at random."""

    @property
    def chance(self) -> float:
        return 1 / len(self.profiles)

    @property
    def kinds(self) -> dict[str, int]:
        counts = Counter(profile.kind for profile in self.profiles)
        return {kind: counts[kind] for kind in KINDS}

    @property
    def holding_range(self) -> tuple[float, float] | None:
        """Flat skills are left out: their rare trades say little."""
        times = [each.holding for each in self.profiles if each.holding and each.kind != "flat"]
        return (min(times), max(times)) if times else None

    @property
    def collapse(self) -> list[str]:
        """The signs that the skills have collapsed into much the same behaviour."""
        signs = [f"none is {kind}" for kind in ("long", "short") if not self.kinds[kind]]
        if self.identified < LEAST_TIMES_CHANCE * self.chance:
            signs.append("their transitions look alike")
        return signs

    def rows(self) -> list[list[str]]:
        """The cells under `HEADINGS`. The last one is what `fixed_skill` takes."""
        return [
            [str(number), each.kind, f"{each.long + each.short:.0%}", f"{each.exposure:.0%}"]
            + [f"{value:.1f}" if value else "-" for value in (each.holding, each.stop_loss, each.take_profit)]
            + [",".join(f"{value:zg}" for value in each.skill)]
            for number, each in enumerate(self.profiles, 1)
        ]

    def describe(self) -> str:
        kinds = ", ".join(f"{count} {kind}" for kind, count in self.kinds.items())
        held = "; held for {:g} to {:g} bars".format(*self.holding_range) if self.holding_range else ""
        return (
            f"Of {len(self.profiles)} skills: {kinds}{held}. A transition identifies its skill "
            f"{self.identified:.0%} of the time (chance is {self.chance:.1%})."
        )

    @property
    def warning(self) -> str | None:
        if not self.collapse:
            return None
        return (
            f"The skills have collapsed ({'; '.join(self.collapse)}), so there is little to choose from. "
            "Train them for longer (skills.steps) or with another seed."
        )
