"""TD3 (Fujimoto, van Hoof and Meger, 2018) as a Barsmith plugin."""

from barsmith import Register, hookimpl
from barsmith_td3.settings import TD3Config


@hookimpl
def register_trainers(register: Register) -> None:
    register(
        "td3", "barsmith_td3.td3:TD3", config=TD3Config, help="Twin delayed deterministic policy gradient."
    )
