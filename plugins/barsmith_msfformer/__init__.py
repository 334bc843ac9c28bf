"""MSFformer (Zhang and Hao, 2024) as a Barsmith plugin: a forecasting encoder and its trainer."""

from barsmith import Register, hookimpl
from barsmith_msfformer.settings import EncoderConfig, MSFformerConfig, PyramidConfig

requires = ["td3"]


@hookimpl
def register_features(register: Register) -> None:
    summary = "The mean move under each node of the pyramid."
    register("pyramid", "barsmith_msfformer.feature:PyramidMeans", config=PyramidConfig, help=summary)


@hookimpl
def register_encoders(register: Register) -> None:
    summary = "A multi-scale forecaster, fitted first and then frozen."
    register("msfformer", "barsmith_msfformer.encoder:ForecastEncoder", config=EncoderConfig, help=summary)


@hookimpl
def register_trainers(register: Register) -> None:
    summary = "A frozen forecaster under a cross-attention actor and critics."
    register("msfformer", "barsmith_msfformer.agent:MSFformer", config=MSFformerConfig, help=summary)
