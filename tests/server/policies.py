from barsmith.policy import Policy


class ByTheHour(Policy):
    def encode(self, bars):
        return (bars.times[:, -1:] % 86400).float() / 86400 + 0.01 * bars.close[:, :1].tanh()


class NeedsVolume(Policy):
    """Its extra is NaN after a spike in volume."""

    extras = ("calm",)

    def encode(self, bars):
        return (10 - bars.volume[:, -1:]).log()

    def explain(self, market, account, action):
        return market
