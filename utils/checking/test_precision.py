import contextlib

import pytest
import torch

from utils.checking.precision import tf32

BACKENDS = torch.backends
SWITCHES = BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.mkldnn.matmul
CHOICES = {
    "default": lambda: None,
    "old flag": lambda: setattr(BACKENDS.cuda.matmul, "allow_tf32", True),
    "old cuDNN flag": lambda: setattr(BACKENDS.cudnn, "allow_tf32", False),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "new switch": lambda: setattr(BACKENDS.cuda.matmul, "fp32_precision", "tf32"),
    "new cuDNN switch": lambda: setattr(BACKENDS.cudnn.conv, "fp32_precision", "ieee"),
    "everything TF32": lambda: setattr(BACKENDS, "fp32_precision", "tf32"),
    "everything IEEE": lambda: setattr(BACKENDS, "fp32_precision", "ieee"),
}


@pytest.fixture(params=CHOICES)
def callers_choice(request):
    with tf32(False):
        BACKENDS.cudnn.allow_tf32 = True
        for switch in (BACKENDS.cuda.matmul, BACKENDS.mkldnn.matmul):
            switch.fp32_precision = "none"
        CHOICES[request.param]()
        yield
        BACKENDS.fp32_precision = "none"


def settings():
    found = {index: switch.fp32_precision for index, switch in enumerate(SWITCHES)}
    with contextlib.suppress(RuntimeError):
        found["matmul"] = torch.get_float32_matmul_precision()
    with contextlib.suppress(RuntimeError):
        found["cudnn"] = BACKENDS.cudnn.allow_tf32
    return found


@pytest.mark.parametrize("allowed", [False, True])
def test_the_callers_settings_are_replaced_and_come_back(callers_choice, allowed):
    before = settings()
    with tf32(allowed):
        assert BACKENDS.cuda.matmul.allow_tf32 == BACKENDS.cudnn.allow_tf32 == allowed
    assert settings() == before


def test_products_keep_their_low_bits(callers_choice, device):
    x, identity = torch.full((64, 64), 1 + 2**-12, device=device), torch.eye(64, device=device)
    with tf32(False):
        assert torch.equal(x @ identity, x)
