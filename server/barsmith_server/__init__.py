"""A gRPC server for Barsmith's models: thin `services` over one `engine` that knows no transport."""

from typing import TYPE_CHECKING

from barsmith.hooks import Register, hookimpl
from barsmith.lazy import exports

if TYPE_CHECKING:
    from barsmith_server.server import Server as Server
    from barsmith_server.server import running as running
else:
    __getattr__, _, __all__ = exports(__name__)  # no `__dir__`, or looking for hooks would import them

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
