"""A gRPC server for Barsmith's models: thin `services` over one `engine` that is independent of gRPC."""

from barsmith.core.lazy import exports
from barsmith.hooks import Register, hookimpl

__getattr__, _, __all__ = exports(__name__, __file__)  # no `__dir__`, or pluggy would import them

COMMANDS = {
    "demo": ("demo", "Train, export, serve, call and backtest, in one command."),
    "journal": ("cli.journal", "List and replay the decisions that were served."),
    "serve": ("cli.serve", "Serve every model over gRPC."),
    "tokens": ("cli.tokens", "Create and revoke the server's access tokens."),
}


@hookimpl
def register_commands(register: Register) -> None:
    for name, (module, summary) in COMMANDS.items():
        register(name, f"barsmith_server.{module}:command", help=summary)
