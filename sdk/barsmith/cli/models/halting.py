import click

from barsmith.cli.output import json_option, note, report
from barsmith.registry.halts import halt_of, set_halt
from barsmith.registry.versions import Registry
from barsmith.runtime.halt import Halt

MEANINGS = {
    Halt.NONE: "is not halted: its clients may trade",
    Halt.HOLD: "is halted: its clients keep their positions and stops, and send no orders",
    Halt.FLATTEN: "is halted: its clients close their positions",
}


@click.command()
@click.argument("name")
@click.option("--flatten", is_flag=True, help="Close the positions too.")
@json_option
def halt(name: str, flatten: bool, as_json: bool) -> None:
    """Stop every version of a model from trading, from each client's next call until `models resume`."""
    _set(name, Halt.FLATTEN if flatten else Halt.HOLD, as_json)
    note("An EA that runs the model inside its terminal sees no halt: turn its Algo Trading off.")


@click.command()
@click.argument("name")
@json_option
def resume(name: str, as_json: bool) -> None:
    """Lift a halt."""
    _set(name, Halt.NONE, as_json)


def reminder(name: str) -> str:
    """Empty unless the model is halted. It is easy to forget one, since it stays after a restart."""
    state = halt_of(name)
    return f"{name} {MEANINGS[state]}. `barsmith models resume {name}` lifts that." if state else ""


def _set(model: str, state: Halt, as_json: bool) -> None:
    typed = model.partition("@")[0]  # eur@live means eur: a halt covers every version
    set_halt(typed, state)
    name = Registry().stored_name(typed)
    report({"name": name, "halt": state.name.lower()}, f"{name} {MEANINGS[state]}.", as_json)


COMMANDS = [halt, resume]
