"""The SDK's own parts, registered through the same hooks as any plugin's."""

from barsmith.hooks import Register, hookimpl
from barsmith.policy.settings import (
    ActivityConfig,
    ChannelConfig,
    ConvConfig,
    MacdConfig,
    MlpConfig,
    MomentumConfig,
    PeriodConfig,
    TrendConfig,
)
from barsmith.sim.settings import EquityRewardConfig, HistoryConfig, NoisyModelConfig, RandomConfig

COMMANDS = {
    "backtest": "Trade bars with a model and judge the result.",
    "collect": "Record experience as a dataset.",
    "datasets": "Inspect and merge datasets.",
    "data": "Look at a bar file.",
    "export": "Write a version's ONNX file, or a run's best so far.",
    "plugins": "List plugins, or start a new one.",
    "train": "Train an algorithm on bars and register the result.",
    "models": "List, promote, roll back, verify and move versions.",
    "mt5": "Install the MetaTrader EA, fetch a broker's bars, or trade from Python.",
    "predict": "Ask a model for its decision on the last bar.",
    "walkforward": "Test a recipe fold by fold, and register a model that carries the verdict.",
    "retrain": "Extend a walk-forward with new bars, and register the next model.",
    "tune": "Search for settings, and judge the best on a final, unseen period.",
}


@hookimpl
def register_commands(register: Register) -> None:
    for name, summary in COMMANDS.items():
        judges = name in ("backtest", "walkforward", "retrain", "tune")
        register(name, f"barsmith.cli.{f'evaluation:{name}' if judges else f'{name}:command'}", help=summary)


@hookimpl
def register_trainers(register: Register) -> None:
    register("linear", "barsmith.learn.linear:Linear", help="A sparse linear forecast: the quick baseline.")


@hookimpl
def register_features(register: Register) -> None:
    module = "barsmith.policy.multiscale"
    register("change", f"{module}:Change", help="From each close to the next.")
    register("momentum", f"{module}:Momentum", config=MomentumConfig, help="The move over several spans.")
    register("trend", f"{module}:Trend", config=TrendConfig, help="The close above several averages.")
    register("channel", f"{module}:Channel", config=ChannelConfig, help="Place in several recent ranges.")
    register("activity", f"{module}:Activity", config=ActivityConfig, help="Recent range and volume.")
    register("streak", f"{module}:Streak", help="Closes in a row that rose, or fell.")
    register("clock", f"{module}:Clock", help="Place in the day and the week.")
    register("hour", f"{module}:Hour", help="One value for each hour of the day.")
    module = "barsmith.policy.features"
    register("candle", f"{module}:Candle", help="Close, high and low above the open.")
    register("volume", f"{module}:Volume", help="Log of volume over the window's mean.")
    register("rsi", f"{module}:RSI", config=PeriodConfig, help="Relative strength index.")
    register("cci", f"{module}:CCI", config=PeriodConfig, help="Commodity channel index.")
    register("atr", f"{module}:ATR", config=PeriodConfig, help="Average true range.")
    register("macd", f"{module}:MACD", config=MacdConfig, help="MACD's main and signal lines.")
    register("time", f"{module}:Time", help="Place in the day, week, month and year.")
    register("calendar", f"{module}:Calendar", help="Each bar's hour, weekday and month, as numbers.")


@hookimpl
def register_encoders(register: Register) -> None:
    module = "barsmith.policy.encoders"
    register("mlp", f"{module}:MlpEncoder", config=MlpConfig, help="Dense layers that drop useless inputs.")
    register("conv", f"{module}:ConvEncoder", config=ConvConfig, help="The articles' convolutional trunk.")


@hookimpl
def register_rewards(register: Register) -> None:
    summary = "The change of equity after costs."
    register("equity", "barsmith.sim.rewards:EquityReward", config=EquityRewardConfig, help=summary)
    summary = "The change of the balance, as in the article on TD3."
    register("balance", "barsmith.sim.rewards:BalanceReward", config=EquityRewardConfig, help=summary)


@hookimpl
def register_sources(register: Register) -> None:
    module = "barsmith.sim.sources"
    register("random", f"{module}:RandomPolicies", config=RandomConfig, help="Random policies.")
    register("model", f"{module}:NoisyModel", config=NoisyModelConfig, help="A model, with noise.")
    replay = "barsmith.sim.history_source:HistorySource"
    register("history", replay, config=HistoryConfig, help="Real trades, replayed.")
