"""cuDNN's graph API has one kind of object: a descriptor, with attributes, that is then finalized.

The numbers here are those of cudnn_graph.h.
"""

import ctypes
from collections.abc import Mapping, Sequence
from enum import Enum, IntEnum
from typing import Any

from final.cifar.cudnn.library import Owned, call


class Kind(IntEnum):  # cudnnBackendDescriptorType_t
    CONVOLUTION = 1
    ENGINE = 2
    ENGINE_CONFIG = 3
    HEURISTICS = 4
    PLAN = 5
    FORWARD = 10
    BACKWARD_FILTER = 11
    BACKWARD_DATA = 12
    GRAPH = 15
    VARIANT_PACK = 16
    TENSOR = 17


class Type(Enum):  # cudnnBackendAttributeType_t, and the C type of one value
    HANDLE = 0, ctypes.c_void_p
    DATA_TYPE = 1, ctypes.c_int
    INT64 = 3, ctypes.c_int64
    FLOAT = 4, ctypes.c_float
    POINTER = 6, ctypes.c_void_p
    CONVOLUTION_MODE = 7, ctypes.c_int
    HEURISTICS_MODE = 8, ctypes.c_int
    NUMERICAL_NOTE = 11, ctypes.c_int
    DESCRIPTOR = 15, ctypes.c_void_p
    BEHAVIOR_NOTE = 19, ctypes.c_int


class Attribute(Enum):  # cudnnBackendAttributeName_t, and the type of its values
    COMPUTE_TYPE = 100, Type.DATA_TYPE
    CONVOLUTION_MODE = 101, Type.CONVOLUTION_MODE
    DILATIONS = 102, Type.INT64
    FILTER_STRIDES = 103, Type.INT64
    POST_PADDINGS = 104, Type.INT64
    PRE_PADDINGS = 105, Type.INT64
    SPATIAL_DIMENSIONS = 106, Type.INT64
    HEURISTICS_MODE = 200, Type.HEURISTICS_MODE
    HEURISTICS_GRAPH = 201, Type.DESCRIPTOR
    HEURISTICS_RESULTS = 202, Type.DESCRIPTOR
    CONFIG_ENGINE = 300, Type.DESCRIPTOR
    PLAN_HANDLE = 400, Type.HANDLE
    PLAN_CONFIG = 401, Type.DESCRIPTOR
    PLAN_WORKSPACE_SIZE = 402, Type.INT64
    FORWARD_ALPHA = 700, Type.FLOAT
    FORWARD_BETA = 701, Type.FLOAT
    FORWARD_CONVOLUTION = 702, Type.DESCRIPTOR
    FORWARD_W = 703, Type.DESCRIPTOR
    FORWARD_X = 704, Type.DESCRIPTOR
    FORWARD_Y = 705, Type.DESCRIPTOR
    BACKWARD_DATA_ALPHA = 706, Type.FLOAT
    BACKWARD_DATA_BETA = 707, Type.FLOAT
    BACKWARD_DATA_CONVOLUTION = 708, Type.DESCRIPTOR
    BACKWARD_DATA_W = 709, Type.DESCRIPTOR
    BACKWARD_DATA_X = 710, Type.DESCRIPTOR
    BACKWARD_DATA_Y = 711, Type.DESCRIPTOR
    BACKWARD_FILTER_ALPHA = 712, Type.FLOAT
    BACKWARD_FILTER_BETA = 713, Type.FLOAT
    BACKWARD_FILTER_CONVOLUTION = 714, Type.DESCRIPTOR
    BACKWARD_FILTER_W = 715, Type.DESCRIPTOR
    BACKWARD_FILTER_X = 716, Type.DESCRIPTOR
    BACKWARD_FILTER_Y = 717, Type.DESCRIPTOR
    GRAPH_HANDLE = 800, Type.HANDLE
    GRAPH_OPERATIONS = 801, Type.DESCRIPTOR
    TENSOR_ALIGNMENT = 900, Type.INT64
    TENSOR_DATA_TYPE = 901, Type.DATA_TYPE
    TENSOR_DIMENSIONS = 902, Type.INT64
    TENSOR_STRIDES = 903, Type.INT64
    TENSOR_ID = 906, Type.INT64
    PACK_IDS = 1000, Type.INT64
    PACK_POINTERS = 1001, Type.POINTER
    PACK_WORKSPACE = 1003, Type.POINTER
    ENGINE_NUMERICAL_NOTES = 1303, Type.NUMERICAL_NOTE
    ENGINE_BEHAVIOR_NOTES = 1305, Type.BEHAVIOR_NOTE


class Descriptor(Owned):
    """Finalized at once if it is given attributes. Without any, it is a blank for cuDNN to fill."""

    def __init__(self, kind: Kind, attributes: Mapping[Attribute, Any] | None = None) -> None:
        super().__init__("cudnnBackendCreateDescriptor", "cudnnBackendDestroyDescriptor", kind)
        self._refers_to: object = attributes  # which must outlive this descriptor
        if attributes is None:
            return
        for attribute, value in attributes.items():
            values = value if isinstance(value, Sequence) else [value]
            call(
                "cudnnBackendSetAttribute",
                self,
                *_head(attribute, values),
                _array(attribute, values),
            )
        call("cudnnBackendFinalize", self)

    def numbers(self, attribute: Attribute, at_most: int = 1) -> list[int]:
        array, count = self._get(attribute, [0] * at_most)
        return list(array)[:count]

    def descriptors(self, attribute: Attribute, kind: Kind, at_most: int = 1) -> list["Descriptor"]:
        blanks = [Descriptor(kind) for _ in range(at_most)]
        for blank in blanks:
            blank._refers_to = self
        return blanks[: self._get(attribute, blanks)[1]]

    def _get(self, attribute: Attribute, blanks: Sequence[Any]) -> tuple[Any, int]:
        array, count = _array(attribute, blanks), ctypes.c_int64(len(blanks))
        call(
            "cudnnBackendGetAttribute", self, *_head(attribute, blanks), ctypes.byref(count), array
        )
        return array, count.value


def _head(attribute: Attribute, values: Sequence[Any]) -> tuple[int, int, ctypes.c_int64]:
    number, type_ = attribute.value
    return number, type_.value[0], ctypes.c_int64(len(values))


def _array(attribute: Attribute, values: Sequence[Any]) -> Any:
    element: Any = attribute.value[1].value[1]
    plain = [value.pointer if isinstance(value, Descriptor) else value for value in values]
    return (element * len(plain))(*plain)
