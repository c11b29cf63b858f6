import numpy as np
import pytest
import torch

from final.cifar import cudnn
from final.cifar.blocks import convolve_with_pytorch
from final.cifar.cudnn import library
from utils.build.errors import ToolchainError
from utils.checking import compare
from utils.checking.precision import tf32


def column_major_images(width=6, height=4, channels=3, count=2):
    """As Julia, MATLAB or Fortran would hold them, and the same bytes as a row-major tensor."""
    values = torch.randn(width, height, channels, count).half().numpy()
    host = np.asfortranarray(values)
    raw = torch.frombuffer(bytearray(host.tobytes(order="A")), dtype=torch.float16)
    return host, raw.view(count, channels, height, width)


def test_a_column_major_whcn_array_is_nchw_byte_for_byte():
    host, nchw = column_major_images()
    assert np.array_equal(nchw.numpy(), host.transpose(3, 2, 1, 0))


@pytest.mark.gpu
@pytest.mark.slow
def test_column_major_bytes_go_to_cudnn_as_they_are(device):
    host, nchw = column_major_images()
    w = torch.randn(8, 3, 3, 3).half()
    y = torch.zeros(2, 8, 4, 6).half().to(device)
    cudnn.Convolution(*cudnn.new_lanes(device, 1), "FORWARD", nchw.to(device), w.to(device), y)()
    images = torch.from_numpy(host).permute(3, 2, 1, 0)
    exact = torch.nn.functional.conv2d(images.double(), w.double(), padding=1)
    compare(y.cpu(), exact, exact.half())


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize(
    ("pass_", "written"), [("FORWARD", 2), ("BACKWARD_DATA", 0), ("BACKWARD_FILTER", 1)]
)
def test_each_pass_writes_its_own_tensor(pass_, written, layout, device):
    shapes = (5, 16, 6, 10), (24, 16, 3, 3), (5, 24, 6, 10)
    tensors = [torch.randn(s).to(device, torch.float16, memory_format=layout) for s in shapes]
    exact = [each.double() for each in tensors]
    with tf32(False):
        convolve_with_pytorch(pass_, *exact)
    convolution = cudnn.Convolution(*cudnn.new_lanes(device, 1), pass_, *tensors)
    tensors[written].fill_(torch.nan)
    convolution()
    for ours, wanted in zip(tensors, exact, strict=True):
        compare(ours, wanted, wanted.half())


@pytest.mark.gpu
@pytest.mark.slow
def test_cudnns_refusal_is_passed_on(device):
    x, w, y = (torch.zeros(2, channels, 3, 3).half().to(device) for channels in (8, 5, 7))
    with pytest.raises(cudnn.CudnnError, match=r"CUDNN_STATUS_|no engine"):
        cudnn.Convolution(*cudnn.new_lanes(device, 1), "FORWARD", x, w, y)


@pytest.mark.parametrize("version", [None, 8907])
def test_a_missing_or_old_cudnn_is_explained(version, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "version", lambda: version)
    with pytest.raises(ToolchainError, match=r"needs cuDNN 9.*'torch' back end"):
        library.library.__wrapped__()
