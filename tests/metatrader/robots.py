"""The EA and the Python bridge behind one interface, so that each test holds both to the same rules."""

from contextlib import ExitStack

from barsmith.client import Client
from barsmith.metatrader.bridge import Bridge
from barsmith.metatrader.installing import install
from barsmith.metatrader.sources import LocalSource, ServerSource
from barsmith.metatrader.state import locked_state
from barsmith.metatrader.strategy import Strategy
from barsmith.metatrader.terminal import Terminal
from tests.metatrader.standin.broker import Package
from tests.metatrader.standin.program import Program

MAGIC = 4242
INPUTS = {"max_lots": "MaxLots", "max_spread": "MaxSpread", "daily_loss": "DailyLoss"}
INPUTS |= {
    "min_support": "MinSupport",
    "deadline": "DeadlineSeconds",
    "token": "Token",
    "label": "AccountLabel",
}


class Expert:
    """With no `port`, it runs the model in the terminal. The installer is told `clock` and `installed`."""

    def __init__(
        self, build, folder, broker, model, port=None, clock=None, timeout=20.0, installed=None, **options
    ):
        installed = {"clock": clock or broker.clock, "magic": MAGIC} | (installed or {})
        source = install(model, folder / "terminal", **installed).expert
        inputs = {INPUTS.get(name, name): value for name, value in options.items()}
        inputs |= (
            {"Port": port, "TimeoutMs": int(1000 * timeout)} if port else {"RunInTerminal": not broker.tester}
        )
        library = build(source, folder / "terminal/MQL5/Include")
        self._load = lambda: Program(library, source, broker, folder, **inputs)
        self.log = []
        self._start()

    @property
    def said(self):
        return "\n".join([*self.log, self.program.chart])

    def _start(self):
        self.program = self._load()
        self.program.log = self.log
        self.started = self.program.event("OnInit") == 0

    def tick(self):
        self.program.event("OnTick")
        assert self.program.open_sockets == 0

    def timer(self):
        assert self.program.timer_seconds == 1
        self.program.event("OnTimer")

    def restart(self):
        self.program.kill()
        self._start()

    def close(self):
        self.program.event("OnDeinit")


class PythonBridge:
    def __init__(
        self,
        broker,
        model,
        port=None,
        clock=None,
        timeout=20.0,
        token=None,
        label="",
        installed=None,
        **guards,
    ):
        self.log, self._stack, self.package = [], ExitStack(), Package(broker)

        def start():
            terminal = Terminal(self.package, broker.symbol.name)
            client = port and self._stack.enter_context(
                Client(f"127.0.0.1:{port}", timeout=timeout, token=token)
            )
            self.bridge = Bridge(
                terminal,
                ServerSource(model, client) if port else LocalSource(model),
                Strategy.of("", magic=MAGIC, **(installed or {}) | guards),
                clock or broker.clock,
                self.log.append,
                self._stack.enter_context(locked_state(terminal, MAGIC)),
                label=label,
                utc=broker.utc,
            )

        self._start = start
        start()

    @property
    def said(self):
        return "\n".join(self.log)

    def tick(self):
        self.bridge.work()

    timer = tick

    def restart(self):
        self.close()
        self._start()

    def close(self):
        self._stack.close()
