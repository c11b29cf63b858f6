"""What the workers' fork server imports before it forks. No other process may import this."""

import importlib
import signal

# Importing takes seconds, and a Ctrl-C during them must end the server without a traceback.
signal.signal(signal.SIGINT, signal.SIG_DFL)
for module in ("torch", "torch._dynamo"):
    importlib.import_module(module)
