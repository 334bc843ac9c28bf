"""The SDK's own parts, registered through the same hooks as anyone's."""

from barsmith.hooks import Register, hookimpl

COMMANDS = {
    "data": "Look at a bar file.",
}


@hookimpl
def register_commands(register: Register) -> None:
    for name, summary in COMMANDS.items():
        register(name, f"barsmith.cli.{name}:command", help=summary)
