from barsmith.policy import Policy


class ByTheHour(Policy):
    def encode(self, bars):
        return (bars.times[:, -1:] % 86400).float() / 86400 + 0.01 * bars.close[:, :1].tanh()
