"""The SDK's own parts, registered through the same hooks as anyone's."""

from barsmith.hooks import Register, hookimpl

COMMANDS = {
    "backtest": "Trade bars with a model and judge the result.",
    "data": "Look at a bar file.",
    "models": "List, promote, roll back, verify and move versions.",
    "predict": "Ask a model for its decision on the last bar.",
}


@hookimpl
def register_commands(register: Register) -> None:
    for name, summary in COMMANDS.items():
        register(name, f"barsmith.cli.{name}:command", help=summary)
