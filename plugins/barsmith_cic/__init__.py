"""CIC (Laskin and others, 2022) as a Barsmith plugin: skills learned without reward, then a scheduler."""

from barsmith import Register, hookimpl
from barsmith_cic.settings import CICConfig

requires = ["td3"]


@hookimpl
def register_trainers(register: Register) -> None:
    summary = "Contrastive intrinsic control: skills learned without reward, then a scheduler."
    register("cic", "barsmith_cic.cic:CIC", config=CICConfig, help=summary)


@hookimpl
def register_commands(register: Register) -> None:
    register("skills", "barsmith_cic.command:command", help="List or draw the skills of a cic model.")
