"""Errors as gRPC status codes and back, so that a client raises the class that the server raised."""

from typing import Any

from grpc import StatusCode

from barsmith.core.errors import BarsmithError, CorruptError, DeviceError, InputError, NotFoundError
from barsmith.runtime.decision import Decision

ERRORS = {
    StatusCode.INVALID_ARGUMENT: InputError,
    StatusCode.NOT_FOUND: NotFoundError,
    StatusCode.DATA_LOSS: CorruptError,
    StatusCode.FAILED_PRECONDITION: DeviceError,
}
BY_NUMBER = {status.value[0]: status for status in StatusCode}


class ServerError(BarsmithError):
    """The server is out of reach, overloaded or failing, or wants a token. `code` says which."""

    def __init__(self, message: str, code: StatusCode = StatusCode.INTERNAL) -> None:
        super().__init__(message)
        self.code = code


def status_of(error: BarsmithError) -> StatusCode:
    if isinstance(error, ServerError):
        return error.code
    return next((status for status, kind in ERRORS.items() if isinstance(error, kind)), StatusCode.INTERNAL)


def error_of(status: StatusCode, reason: str) -> BarsmithError:
    return ERRORS[status](reason) if status in ERRORS else ServerError(reason, status)


def decision_of(reply: Any) -> Decision:
    """One of a `BatchReply`'s replies, as a `Decision`. A refusal is raised."""
    if reply.error_code:
        raise error_of(BY_NUMBER[reply.error_code], reply.error)
    return Decision(reply)
