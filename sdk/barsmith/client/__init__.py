"""Clients of `barsmith serve`. They batch concurrent calls, send each window once, and reconnect."""

from barsmith.client.asynchronous import AsyncClient
from barsmith.client.blocking import Client
from barsmith.client.statuses import ServerError
from barsmith.runtime.decision import Decision
from barsmith.runtime.question import Question

__all__ = ["AsyncClient", "Client", "Decision", "Question", "ServerError"]
