import numpy as np
import pandas as pd
import torch
from torch import nn

from barsmith.export.graph import traced
from barsmith.policy import Window
from barsmith.policy.features import Time
from barsmith.runtime.sessions import open_session


class OfTimes(nn.Module):
    def __init__(self):
        super().__init__()
        self.time = Time(None, 1, 1)

    def forward(self, times):
        return self.time(Window(*[None] * 5, times, None, None))


def test_time_follows_the_calendar_in_torch_and_in_the_file():
    firsts = np.arange("1700-01", "2500-01", dtype="datetime64[M]").astype("datetime64[s]").astype(np.int64)
    anywhere = np.random.default_rng(0).integers(firsts[0], firsts[-1], 20_000)
    seconds = np.concatenate([firsts, firsts - 1, anywhere])
    dates = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    day = (dates.hour * 3600 + dates.minute * 60 + dates.second) / 86400
    shares = [
        day,
        (dates.day_of_week - 3 + day) / 7,
        (dates.day - 1 + day) / dates.days_in_month,
        (dates.day_of_year - 1 + day) / (365 + dates.is_leap_year),
    ]
    phase = 2 * np.pi * np.column_stack(shares)

    feature, times = OfTimes(), torch.from_numpy(seconds[:, None])
    file = traced(feature, {"times": times[:3]}, ["values"], {"times": "rows", "values": "rows"})
    for values in (feature(times).numpy(), open_session(file).run(None, {"times": times.numpy()})[0]):
        assert abs(values - np.hstack([np.sin(phase), np.cos(phase)])).max() < 3e-6
