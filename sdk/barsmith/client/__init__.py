"""Clients of `barsmith serve`. They batch concurrent calls, send each window once, and reconnect."""

from barsmith.client.asynchronous import AsyncClient
from barsmith.client.blocking import Client
from barsmith.client.statuses import ServerError
from barsmith.decide.decision import Decision
from barsmith.decide.question import Question

__all__ = ["AsyncClient", "Client", "Decision", "Question", "ServerError"]
