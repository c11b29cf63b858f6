"""Popen's options for a command that a test will interrupt."""

import signal
from functools import partial

# A shell's background job ignores Ctrl-C, and its children would inherit that.
AT_A_TERMINAL = {
    "start_new_session": True,
    "preexec_fn": partial(signal.signal, signal.SIGINT, signal.SIG_DFL),
}
