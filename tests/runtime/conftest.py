from tests.serving import ask, channel, client, server  # noqa: F401
