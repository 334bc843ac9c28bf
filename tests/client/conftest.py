from tests.serving import ask, channel, client, server, slow  # noqa: F401
