"""A built MQL5 program on a chart. Each load starts from fresh globals, as after a restart."""

import ctypes
import io
import itertools
import shutil
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from barsmith.runtime.sessions import open_session
from tests.metatrader.standin.constants import ENUMS, FILE_FLAGS, NUMBERS

NO_SOCKETS, SHORT_WRITES, SHORT_READS, WHOLE_READS, FALSE_ONE = 1, 2, 4, 8, 16
REQUEST = "action magic deviation position symbol comment volume price sl tp type type_filling"
PERIODS = {value: name for name, value in ENUMS["ENUM_TIMEFRAMES"].items()}
ONNX_TYPES = {"tensor(double)": np.float64, "tensor(int64)": np.int64}
COPIES = itertools.count()


class Value(ctypes.Structure):
    _fields_ = (
        ("kind", ctypes.c_char),
        ("whole", ctypes.c_long),
        ("real", ctypes.c_double),
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_long),
    )

    def read(self):
        if self.kind in b"nr":
            return self.whole if self.kind == b"n" else self.real
        memory = (ctypes.c_char * self.size).from_address(self.data) if self.size else b""
        if self.kind in b"su":
            return bytes(memory).decode("utf-8" if self.kind == b"s" else "utf-16-le")
        return bytes(memory) if self.kind == b"b" else np.frombuffer(memory, self.kind.decode())


class Failure(Exception):
    """A terminal function fails, with this error code and this result."""


class Program:
    def __init__(self, library, source, broker, folder, quirks=FALSE_ONE | WHOLE_READS, **inputs):
        self.source, self.broker, self.folder, self._inputs = Path(source), broker, Path(folder), inputs
        self.log, self.chart, self.given, self.gave, self.timer_seconds = [], "", [], [], 0
        self.position = self.order = self._raised = None
        self._files, self._models, self._deals = {}, {}, []
        self._library = ctypes.CDLL(shutil.copy(library, self.folder / f"program{next(COPIES)}.so"))
        kind = ctypes.CFUNCTYPE(
            ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(Value), ctypes.c_int, ctypes.POINTER(Value)
        )
        self._callback = kind(self._answer)
        ctypes.c_void_p.in_dll(self._library, "answer").value = ctypes.cast(
            self._callback, ctypes.c_void_p
        ).value
        ctypes.c_int.in_dll(self._library, "quirks").value = (
            NO_SOCKETS if broker and broker.tester else quirks
        )
        self._call("load")
        assert not inputs, f"no such inputs: {inputs}"

    @property
    def open_sockets(self):
        return ctypes.c_int.in_dll(self._library, "open_sockets").value

    def event(self, name):
        return self._call(f"call_{name}")

    def kill(self):
        """The terminal dies: no OnDeinit, and what was not flushed is lost."""
        for handle in list(self._files):
            self.broker.open_files.remove(self._files.pop(handle)[0])

    def _call(self, name):
        function, result = getattr(self._library, name), ctypes.c_long()
        function.restype = ctypes.c_char_p
        if stop := function(ctypes.byref(result)):
            raised, self._raised = self._raised, None
            raise raised or AssertionError(f"{self.source.name} stopped: {stop.decode()}")
        return result.value

    def _answer(self, function, arguments, count, result):
        error = 0
        try:
            answer = getattr(self, function.decode())(*(arguments[i].read() for i in range(count)))
        except Failure as failure:
            error, answer = failure.args
        except BaseException as raised:
            self._raised = raised
            return -1
        for part in answer if isinstance(answer, tuple) else () if answer is None else (answer,):
            if isinstance(part, str | bytes | np.ndarray):
                self._kept = part.encode() if isinstance(part, str) else bytes(part)
                result[0].data, result[0].size = ctypes.cast(self._kept, ctypes.c_void_p), len(self._kept)
            else:
                result[0].real = part
                if not isinstance(part, float):
                    result[0].whole = int(part)
        return error

    # What follows is called by name from terminal.h.

    def input(self, name, default):
        return self._inputs.pop(name, default)

    def resource(self, name):
        return (self.source.parent / name).read_bytes()

    def Given(self):
        return self.given.pop(0)

    def Give(self, array):
        self.gave.append(array if isinstance(array, bytes) else array.copy())

    def Print(self, text):
        self.log.append(text)

    def Comment(self, text):
        self.chart = text

    def EventSetTimer(self, seconds):
        self.timer_seconds = seconds

    def method(self, text, name, *arguments):
        return getattr(text, name)(*arguments)

    def StringFormat(self, text, *values):
        return text % values

    def DoubleToString(self, value, digits):
        return f"{value:.{digits}f}"

    def TimeToString(self, time, mode):
        parts = {"TIME_DATE": "%Y.%m.%d", "TIME_MINUTES": "%H:%M", "TIME_SECONDS": "%H:%M:%S"}
        return datetime.fromtimestamp(time, UTC).strftime(
            " ".join(v for k, v in parts.items() if mode & NUMBERS[k])
        )

    def EnumToString(self, period):
        return PERIODS[period]

    def onnx_flag(self, value):
        return self.broker.onnx_flags.get(value, f"ENUM_ONNX_FLAGS::{value}")

    def PeriodSeconds(self, period):
        return {"PERIOD_H1": 3600, "PERIOD_D1": 86400}[PERIODS[period]]

    def TimeCurrent(self):
        return self.broker.tick_time

    def TimeTradeServer(self):
        return self.broker.now

    def TimeGMT(self):
        return self.broker.now if self.broker.tester else self.broker.utc()

    def _Symbol(self):
        return self.broker.symbol.name

    def _Period(self):
        return self.broker.period

    def _Digits(self):
        return self.broker.symbol.digits

    def _Point(self):
        return self.broker.symbol.point

    def get(self, owner, name):
        if name == "hedge_allowed":  # the Python package has no such field
            return self.broker.says_hedge_allowed
        return getattr(self.broker.account_info() if owner == "account" else getattr(self, owner), name)

    def symbol(self, symbol, name):
        return getattr(self.broker.symbol_info(symbol), name)

    def SymbolInfoTick(self, symbol):
        return self.broker.ticks(symbol)[-1:]

    def CopyTicks(self, symbol, flags, start, count):
        return self.broker.ticks(symbol)[-count:]

    def iTime(self, symbol, period, shift):
        return self.broker.copy_rates_from_pos(symbol, period, shift, 1)["time"][0]

    def CopyRates(self, *arguments):
        rates = self.broker.copy_rates_from_pos(*arguments)
        return -1 if rates is None else rates

    def CopyTime(self, *arguments):
        assert not self.broker.tester, "the tester's open-prices mode stops a program that reads minute bars"
        return self.broker.copy_rates_range(*arguments)["time"].copy()

    def PositionsTotal(self):
        return len(self.broker.positions_get())

    def PositionGetTicket(self, index):
        self.position = self.broker.positions_get()[index]
        return self.position.ticket

    def PositionSelect(self, symbol):
        self.position = next(iter(self.broker.positions_get(symbol=symbol)), None)
        return self.position is not None

    def PositionSelectByTicket(self, ticket):
        self.position = next((one for one in self.broker.positions_get() if one.ticket == ticket), None)
        return self.position is not None

    def OrdersTotal(self):
        return len(self.broker.orders)

    def OrderGetTicket(self, index):
        self.order = self.broker.orders[index]
        return index + 1

    def HistorySelectByPosition(self, position):
        self._deals = self.broker.history_deals_get(position=position)
        return True

    def HistoryDealsTotal(self):
        return len(self._deals)

    def HistoryDealGetTicket(self, index):
        return index + 1

    def HistoryDealGetInteger(self, ticket, name):
        return getattr(self._deals[ticket - 1], name)

    def OrderCalcMargin(self, *arguments):
        return self.broker.order_calc_margin(*arguments)

    def OrderCalcProfit(self, *arguments):
        profit = self.broker.order_calc_profit(*arguments)
        return profit is not None, profit or 0.0

    def OrderSend(self, *fields):
        result = self.broker.order_send(dict(zip(REQUEST.split(), fields, strict=True)))
        return result.retcode, float(result.volume), result.comment

    def _path(self, name, flags=0):
        return self.folder.joinpath(
            "Common" if flags & FILE_FLAGS["FILE_COMMON"] else "Files", *name.split("\\")
        )

    def FileOpen(self, name, flags, codepage):
        path = self._path(name, flags)
        if path in self.broker.open_files:
            raise Failure(5004, -1)
        assert flags & FILE_FLAGS["FILE_BIN"] or (
            flags & FILE_FLAGS["FILE_ANSI"] and codepage == NUMBERS["CP_UTF8"]
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        content = path.read_bytes() if flags & FILE_FLAGS["FILE_READ"] and path.exists() else b""
        handle = next(COPIES) + 1
        self._files[handle] = path, io.BytesIO(content)
        self.broker.open_files.add(path)
        return handle

    def FileFlush(self, handle):
        path, content = self._files[handle]
        path.write_bytes(content.getvalue())

    def FileClose(self, handle):
        self.FileFlush(handle)
        self.broker.open_files.remove(self._files.pop(handle)[0])

    def FileSeek(self, handle, offset, origin):
        return self._files[handle][1].seek(offset, origin) == offset

    def FileReadStruct(self, handle, size):
        return self._files[handle][1].read(size)

    def FileWriteStruct(self, handle, content):
        return self._files[handle][1].write(content)

    def FileWriteString(self, handle, text):
        return self.FileWriteStruct(handle, text.replace("\n", "\r\n").encode())

    def FileMove(self, source, common, target, flags):
        return bool(self._path(source, common).replace(self._path(target, flags)))

    def FileDelete(self, name):
        self._path(name).unlink()

    def OnnxCreateFromBuffer(self, content, flags):
        self.onnx_flags = flags
        handle = next(COPIES) + 1
        self._models[handle] = open_session(content), {}
        return handle

    def OnnxRelease(self, handle):
        del self._models[handle]

    def OnnxSetInputShape(self, handle, index, shape, kind="get_inputs"):
        session, shapes = self._models[handle]
        tensor = getattr(session, kind)()[index]
        fixed = zip(tensor.shape, shape, strict=True)
        if any(isinstance(declared, int) and declared != given for declared, given in fixed):
            raise Failure(5808, False)
        shapes[tensor.name] = tuple(map(int, shape))
        return True

    def OnnxSetOutputShape(self, handle, index, shape):
        return self.OnnxSetInputShape(handle, index, shape, "get_outputs")

    def OnnxRun(self, handle, flags, *arrays):
        """Every shape must have been set, and every array must have its tensor's exact type and size."""
        session, shapes = self._models[handle]
        inputs, outputs = session.get_inputs(), session.get_outputs()
        tensors = {}
        for tensor, array in zip([*inputs, *outputs], arrays, strict=True):
            assert array.dtype == ONNX_TYPES[tensor.type]
            tensors[tensor.name] = array.reshape(shapes[tensor.name])
        results = session.run(None, {tensor.name: tensors[tensor.name] for tensor in inputs})
        for tensor, result in zip(outputs, results, strict=True):
            assert result.shape == shapes[tensor.name]
            tensors[tensor.name][...] = result
        return True
