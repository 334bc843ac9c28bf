from .server import Server as Server
from .server import running as running
