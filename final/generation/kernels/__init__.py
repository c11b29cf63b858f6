"""The launchers. Those with a variant are built for one dtype and format at a time."""

from pathlib import Path

from utils.build.launcher import Launcher
from utils.cards import AMPERE

_HERE = Path(__file__).parent

MATVEC = Launcher(_HERE / "matvec.cu")
SPLIT_ATTENTION = Launcher(_HERE / "split_attention.cu")
JOIN_SPLITS = Launcher(_HERE / "split_attention.cu", "join_splits")
GROUPED_ATTENTION = Launcher(_HERE / "grouped_attention.cu", capability=AMPERE)
EMBED = Launcher(_HERE / "embed.cu")
FUSED = Launcher(_HERE / "fused.cu")
FINISH = Launcher(_HERE / "finish.cu")
SAMPLE = Launcher(_HERE / "sample.cu")
QUANTIZED = Launcher(_HERE / "quantized.cu")
DEQUANTIZE = Launcher(_HERE / "quantized.cu", "dequantize")
OVERLAPPED = Launcher(_HERE / "overlapped.cu")

OCTET = 8  # every row's length is a multiple of it
MAX_HEAD_DIM = 256
