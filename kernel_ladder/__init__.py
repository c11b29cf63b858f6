"""The `ladder` command, and the instructor's side of the course."""

import sys

from kernel_ladder.roots import own_root

__version__ = "0.2.0"

# A wheel keeps the course inside this package, so that no `utils` lands in site-packages.
if str(own_root()) not in sys.path:
    sys.path.append(str(own_root()))
