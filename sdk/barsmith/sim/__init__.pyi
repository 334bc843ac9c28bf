from .arena import Simulator as Simulator
from .dataset import Dataset as Dataset
from .dataset import merge_datasets as merge_datasets
from .rewards import Outcome as Outcome
from .rewards import Reward as Reward
from .settings import SourceConfig as SourceConfig
from .sources import Source as Source
from .sources import random_actions as random_actions
