import click

from barsmith.cli.output import json_option, note, report, table
from barsmith.core.storage import home
from barsmith_server.tokens import Tokens


@click.group("tokens")
def command() -> None:
    """Create and revoke access tokens. Once there is one, every call needs one, on loopback too."""


@command.command()
@click.argument("name")
@json_option
def create(name: str, as_json: bool) -> None:
    """Print a new token. Only its hash is kept."""
    token = Tokens(home()).create(name)
    note("Every call to the server now needs a token. This one cannot be shown again.")
    report({"name": name, "token": token}, token, as_json)


@command.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens' names."""
    tokens = Tokens(home())
    rows = [{"name": name, "created": stored["created"]} for name, stored in tokens.read().items()]
    required = tokens.path.exists()
    empty = "No tokens, so no call is admitted." if required else "No tokens; calls on loopback need none."
    text = table([("name", "created"), *(tuple(row.values()) for row in rows)]) if rows else empty
    report({"tokens": rows, "required": required}, text, as_json)


@command.command()
@click.argument("name")
@json_option
def revoke(name: str, as_json: bool) -> None:
    """Refuse a token from its next call on."""
    Tokens(home()).revoke(name)
    report({"revoked": name}, f"Revoked '{name}'.", as_json)


@command.command()
@json_option
def off(as_json: bool) -> None:
    """Forget every token, and admit calls on loopback without one."""
    Tokens(home()).turn_off()
    report({"required": False}, "Calls on loopback need no token.", as_json)
