"""The structs that Python and the runtime exchange. They mirror runtime/runtime.h."""

import ctypes
from ctypes import POINTER, c_bool, c_char, c_char_p, c_double, c_int64, c_size_t, c_uint, c_uint64


class Dim3(ctypes.Structure):
    _fields_ = (("x", c_uint), ("y", c_uint), ("z", c_uint))

    def index(self) -> tuple[int, int, int]:
        return self.x, self.y, self.z


# Its last argument is `Counts`: the integer fields of `KernelCounts`, in their order.
OnLaunch = ctypes.CFUNCTYPE(None, c_char_p, POINTER(Dim3), POINTER(Dim3), POINTER(c_int64))


class Reach(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        ("start", c_uint64),
        ("bytes", c_uint64),
        ("farthest", c_uint64),
        ("is_read", c_bool),
    )


class LaunchSummary(ctypes.Structure):
    _fields_ = (
        ("kernel", c_char_p),
        ("kernel_code", c_uint64),
        ("code", c_uint64),
        ("grid", Dim3),
        ("block", Dim3),
        ("loaded_bytes", c_int64),
        ("stored_bytes", c_int64),
        ("is_cut_short", c_bool),
        ("accesses", c_int64),
        ("busiest_lanes_accesses", c_int64),
        ("most_by_a_thread", c_int64),
        ("reaches", POINTER(Reach)),
        ("reach_count", c_size_t),
    )


AfterLaunch = ctypes.CFUNCTYPE(None, POINTER(LaunchSummary))
OnTrace = ctypes.CFUNCTYPE(None, POINTER(LaunchSummary), c_size_t)  # traces.py has the rest


class Span(ctypes.Structure):
    _fields_ = (("start", c_size_t), ("bytes", c_size_t))


class Sampling(ctypes.Structure):
    _fields_ = (
        ("blocks", c_int64),
        ("accesses", c_int64),
        ("lazy", POINTER(Span)),
        ("lazy_count", c_int64),
    )


class Report(ctypes.Structure):
    _fields_ = (
        ("kind", c_char_p),
        ("kernel", c_char_p),
        ("code", c_uint64),
        ("other_code", c_uint64),
        ("kernel_code", c_uint64),
        ("has_thread", c_bool),
        ("block", Dim3),
        ("thread", Dim3),
        ("message", c_char * 2048),
    )


OnFinding = ctypes.CFUNCTYPE(None, POINTER(Report))


class Settings(ctypes.Structure):
    _fields_ = (
        ("card", c_char_p),
        ("capability", c_int64),
        ("shared_memory", c_int64),
        ("multiprocessors", c_int64),
        ("max_threads", c_int64),
        ("launch_seconds", c_double),
        ("block_seconds", c_double),
        ("seed", c_uint64),
        ("sampling", Sampling),
        ("on_launch", OnLaunch),
        ("after_launch", AfterLaunch),
        ("on_finding", OnFinding),
        ("on_trace", OnTrace),
    )


class Tensor(ctypes.Structure):
    _fields_ = (("start", c_size_t), ("bytes", c_size_t), ("name", c_char_p))
