"""What the phases stand on: building, emulating, checking and timing kernels."""

import sys

from utils.aliases import AliasFinder

sys.meta_path.append(AliasFinder())
