"""Tensors as device memory, the card's limits, and the limits on time."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from utils.build.errors import LaunchError
from utils.build.launcher import Launcher
from utils.cards import KIB, acting_as
from utils.emulator import KernelFault, TooLarge, build

pytestmark = pytest.mark.emulator

SOURCE = Path(__file__).with_name("launchers.cu")
PEEK, ON_DEFAULT_STREAM, ON_HOST, BUSY, ROOMY, REFUSE = (
    Launcher(SOURCE, name)
    for name in ("peek", "on_default_stream", "on_host", "busy", "roomy", "refuse")
)
CLEAR_THEN_PEEK, SHIFT, ROLL_CALL = (
    Launcher(SOURCE, name) for name in ("clear_then_peek", "shift", "roll_call")
)
FOR_EVER = 2**31 - 1


@pytest.mark.parametrize(
    ("view", "last"),
    [
        (lambda x: x[8:16], 7),
        (lambda x: x[8:16:2], 6),
        (lambda x: x[8:10].expand(5, 2), 1),
        (lambda x: x.view(8, 8)[1:3, :4].T, 11),
    ],
    ids=["slice", "strided", "expanded", "transposed"],
)
def test_a_view_ends_at_its_last_element(view, last):
    x, out = view(torch.arange(64.0)), torch.zeros(1)
    PEEK(x, last, out)
    assert out.item() == 8 + last
    for outside in (-1, last + 1):
        with pytest.raises(KernelFault, match=r"out-of-bounds.*peek_kernel"):
            PEEK(x, outside, out)


@pytest.mark.parametrize("nothing", [None, torch.empty(0)], ids=["None", "empty"])
def test_nothing_can_be_read_from_no_tensor(nothing):
    with pytest.raises(KernelFault, match="out-of-bounds"):
        PEEK(nothing, 0, torch.zeros(1))


@pytest.mark.parametrize("how", range(4), ids=["load", "memcpy", "std::copy", "cudaMemcpy"])
def test_a_launcher_cannot_compute_on_the_host(compiler, how):
    with pytest.raises(KernelFault) as caught:
        ON_HOST(how, torch.ones(64), 64)
    assert (caught.value.kind, caught.value.kernel) == ("host-access", None)


def test_a_launcher_must_use_its_stream():
    with pytest.raises(KernelFault, match="not on PyTorch's stream"):
        ON_DEFAULT_STREAM(torch.ones(1), torch.ones(1))


def test_a_launchers_memset_must_use_its_stream():
    x, out = torch.ones(1), torch.ones(1)
    CLEAR_THEN_PEEK(x, out, True)
    assert out.item() == 0
    with pytest.raises(KernelFault, match=r"race.*cudaMemsetAsync wrote"):
        CLEAR_THEN_PEEK(x, out, False)


def test_views_of_one_tensor_race_where_they_overlap():
    x = torch.arange(8.0)
    SHIFT(x[:4], x[:4], 4)
    SHIFT(x[:4], x[4:], 4)
    with pytest.raises(KernelFault, match="race"):
        SHIFT(x[:2], x[1:3], 2)


def block_order(blocks):
    order, count = torch.zeros(blocks, dtype=torch.int32), torch.zeros(1, dtype=torch.int32)
    ROLL_CALL(order, count, blocks)
    return order.tolist()


@pytest.mark.parametrize("blocks", [2, 12, 1000])
def test_the_seed_decides_the_order_of_the_blocks(monkeypatch, blocks):
    monkeypatch.delenv("LADDER_EMULATOR_SEED", raising=False)
    assert block_order(blocks)[0] != 0
    orders = set()
    for seed in range(8):
        monkeypatch.setenv("LADDER_EMULATOR_SEED", str(seed))
        order = block_order(blocks)
        assert sorted(order) == list(range(blocks))
        assert block_order(blocks) == order
        orders.add(tuple(order))
    assert len(orders) == min(blocks, 8)


@pytest.mark.parametrize("text", ["soon", "-1", "1.5"])
def test_the_seed_must_be_a_whole_number(monkeypatch, text):
    monkeypatch.setenv("LADDER_EMULATOR_SEED", text)
    with pytest.raises(ValueError, match="LADDER_EMULATOR_SEED"):
        block_order(1)


def test_a_launchers_complaint_reaches_python():
    with pytest.raises(LaunchError, match="not today"):
        REFUSE(torch.ones(1))


@pytest.mark.parametrize(
    ("card", "asked", "used", "same_kernel", "complaint"),
    [
        ("t4", 63, 63, True, None),
        ("a100", 100, 100, True, None),
        ("t4", 100, 100, True, "the T4 has 65536"),
        ("t4", 64, 64, True, "needs 66560 bytes"),  # with the static KiB
        ("t4", 50, 60, True, "cudaFuncSetAttribute"),
        ("t4", 60, 60, False, "cudaFuncSetAttribute"),
    ],
)
def test_shared_memory_limits(compiler, card, asked, used, same_kernel, complaint):
    out = torch.zeros(1)
    with acting_as(card):
        if complaint:
            with pytest.raises(KernelFault, match=complaint):
                ROOMY(out, asked * KIB, used * KIB, same_kernel)
        else:
            ROOMY(out, asked * KIB, used * KIB, same_kernel)
            assert out.item() == 1


def test_a_huge_launch_is_given_up_early():
    out = torch.zeros(32)
    with pytest.raises(TooLarge, match=r"busy_kernel.*smaller input.*GPU.*LADDER_EMULATOR_SECONDS"):
        BUSY(out, FOR_EVER, 100)
    assert out[0] > 0


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan"])
def test_the_time_limit_must_be_a_positive_number(monkeypatch, text):
    monkeypatch.setenv("LADDER_EMULATOR_SECONDS", text)
    with pytest.raises(ValueError, match="LADDER_EMULATOR_SECONDS"):
        BUSY(torch.zeros(32), 1, 1)


def test_ctrl_c_stops_a_kernel():
    out = torch.zeros(32)
    BUSY(out, 1, 1)
    main = threading.main_thread().ident
    threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        BUSY(out, 1, FOR_EVER)
    assert not isinstance(caught.value.__context__, KernelFault), "it ran until the time limit"


def test_python_threads_take_turns(monkeypatch):
    def run(steps):
        out = torch.zeros(32)
        BUSY(out, 10, steps)
        return out[0].item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(1000, 1008))) == list(range(10_000, 10_080, 10))
        monkeypatch.setenv("LADDER_EMULATOR_SECONDS", "0.5")
        with pytest.raises(KernelFault, match="endless"):
            pool.submit(run, FOR_EVER).result()


def test_another_compiler_gets_a_fresh_build(tmp_path, monkeypatch):
    monkeypatch.setenv("LADDER_CACHE", str(tmp_path))
    monkeypatch.setattr(
        build, "run_compiler", lambda command: command[command.index("-o") + 1].touch()
    )
    versions = "g++ 12", "g++ 12", "g++ 13"
    built = [build.build_runtime(build.Compiler("g++", version)) for version in versions]
    assert built[0] == built[1] != built[2]


def test_a_local_with_no_value_does_not_pass_for_zero(tmp_path):
    if build._POISON_LOCALS not in build.find_compiler().own_flags:
        pytest.skip("needs g++ 12 or later")
    (tmp_path / "total.cu").write_text("""
#include <ladder/bind.cuh>
__global__ void total_kernel(float* x) { float sum; sum += x[0]; x[0] = sum; }
void total(float* x, cudaStream_t stream) { total_kernel<<<1, 1, 0, stream>>>(x); }
LADDER_BIND(total)""")
    x = torch.ones(1)
    Launcher(tmp_path / "total.cu")(x)
    assert x.item() < -1e38
