"""Enough of NumPy, on symbols, for code that takes an `xp` to write an ONNX graph as it runs.

A `Graph` stands for the module, and a `Tensor` for an array. Two operands get the type of the first that is a tensor.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET = 18
END = np.iinfo(np.int64).max


def _operator(kind: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        return self.graph.alike(kind, other, self) if reflected else self.graph.alike(kind, self, other)

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    graph: "Graph"
    name: str
    type: onnx.TypeProto

    __array_ufunc__ = None  # So that `array * tensor` comes here too.
    __add__ = __radd__ = _operator("Add")
    __mul__ = __rmul__ = _operator("Mul")
    __sub__ = _operator("Sub")
    __rsub__ = _operator("Sub", reflected=True)
    __truediv__ = __floordiv__ = _operator("Div")  # It floors whole numbers, if they are not negative.
    __rtruediv__ = _operator("Div", reflected=True)
    __mod__ = _operator("Mod")
    __pow__ = _operator("Pow")
    __matmul__ = _operator("MatMul")
    __and__ = _operator("And")
    __or__ = _operator("Or")
    __eq__ = _operator("Equal")  # type: ignore[assignment]
    __lt__ = _operator("Less")
    __le__ = _operator("LessOrEqual")
    __gt__ = _operator("Greater")
    __ge__ = _operator("GreaterOrEqual")

    def __invert__(self) -> "Tensor":
        return self.graph.node("Not", self)

    def __ne__(self, other: Any) -> "Tensor":  # type: ignore[override]
        return ~(self == other)

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known yet: use `where` in place of `if`")

    @property
    def dtype(self) -> np.dtype:
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def shape(self) -> tuple[Any, ...]:
        """None for a length that depends on the photo."""
        return tuple(axis.dim_value or None for axis in self.type.tensor_type.shape.dim)

    def astype(self, dtype: Any) -> "Tensor":
        return self.graph.node("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def __getitem__(self, key: Any) -> "Tensor":
        if isinstance(key, Tensor):
            return self.graph.node("Compress" if key.dtype == bool else "Gather", self, key, axis=0)
        parts = key if isinstance(key, tuple) else (key,)
        result = self
        axis = 0
        for part in parts:
            if part is Ellipsis:
                axis += len(self.shape) - sum(other is not None for other in parts) + 1
            elif isinstance(part, int):
                result = self.graph.take(result, part, axis)
            else:
                result = self.graph.node("Unsqueeze", result, [axis]) if part is None else result._sliced(part, axis)
                axis += 1
        return result

    def _sliced(self, part: slice, axis: int) -> "Tensor":
        if part == slice(None):
            return self
        step = part.step or 1
        first, last = (0, END) if step > 0 else (-1, -END)
        start = first if part.start is None else part.start
        stop = last if part.stop is None else part.stop
        return self.graph.node("Slice", self, [start], [stop], [axis], [step])


def _elementwise(kind: str) -> Callable[..., Tensor]:
    return lambda self, *operands: self.alike(kind, *operands)


def _reduction(kind: str) -> Callable[..., Tensor]:
    def reduce(self: "Graph", values: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        axes = range(len(values.shape)) if axis is None else [axis]
        return self.node(kind, values, list(axes), keepdims=int(keepdims))

    return reduce


class Graph:
    def __init__(self) -> None:
        self.proto = helper.make_graph([], "riceleaf", [], [])
        self.opsets = {"": OPSET}
        self.constants: dict[str, onnx.TensorProto] = {}
        self.names = map("t{}".format, itertools.count())

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> Tensor:
        info = helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        self.proto.input.append(info)
        return Tensor(self, name, info.type)

    def array(self, value: Any, dtype: Any = None) -> Tensor:
        if isinstance(value, Tensor):
            return value if dtype in (None, value.dtype) else value.astype(dtype)
        values = np.asarray(value, dtype)
        constant = numpy_helper.from_array(values.astype(np.float32) if values.dtype == float else values)
        constant.name = next(self.names)
        self.constants[constant.name] = constant
        return Tensor(self, constant.name, helper.make_tensor_type_proto(constant.data_type, constant.dims))

    def nodes(self, kind: str, operands: Sequence[Any], count: int, **attributes: Any) -> list[Tensor]:
        """The `count` outputs of any ONNX operator."""
        inputs = list(map(self.array, operands))
        outputs = list(itertools.islice(self.names, count))
        node = helper.make_node(kind, [tensor.name for tensor in inputs], outputs, **attributes)
        self.proto.node.append(node)
        types = {tensor.name: tensor.type for tensor in inputs}
        known = {name: self.constants[name] for name in types if name in self.constants}
        schema = onnx.defs.get_schema(kind, OPSET)
        inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, known)
        return [Tensor(self, name, inferred[name]) for name in outputs]

    def node(self, kind: str, *operands: Any, **attributes: Any) -> Tensor:
        return self.nodes(kind, operands, 1, **attributes)[0]

    def alike(self, kind: str, *operands: Any, **attributes: Any) -> Tensor:
        """For an operator whose operands share a type."""
        return self.node(kind, *self._same_type(operands), **attributes)

    def _same_type(self, operands: Sequence[Any]) -> list[Tensor]:
        dtype = next((operand.dtype for operand in operands if isinstance(operand, Tensor)), None)
        return [operand if isinstance(operand, Tensor) else self.array(operand, dtype) for operand in operands]

    def network(self, path: Path) -> onnx.ModelProto:
        """An ONNX file, ready to `call`."""
        network = onnx.version_converter.convert_version(onnx.load_from_string(path.read_bytes()), OPSET)
        network.graph.name = next(self.names)
        return network

    def call(self, network: onnx.ModelProto, argument: Tensor) -> dict[str, Tensor]:
        """The outputs, by name, of a network with one input. Calls of one network share its weights."""
        prefix = f"{next(self.names)}/"
        inner = onnx.compose.add_prefix_graph(network.graph, prefix)
        self.proto.node.append(helper.make_node("Identity", [argument.name], [inner.input[0].name]))
        for weight in inner.initializer:
            stored = self.constants.setdefault(f"{network.graph.name}/{weight.name.removeprefix(prefix)}", weight)
            if stored is not weight:
                self.proto.node.append(helper.make_node("Identity", [stored.name], [weight.name]))
        self.proto.node.extend(inner.node)
        self.opsets = {entry.domain: entry.version for entry in network.opset_import} | self.opsets
        return {info.name.removeprefix(prefix): Tensor(self, info.name, info.type) for info in inner.output}

    def model(self, outputs: dict[str, Tensor]) -> onnx.ModelProto:
        for name, tensor in outputs.items():
            self.proto.node.append(helper.make_node("Identity", [tensor.name], [name]))
            self.proto.output.append(helper.make_tensor_value_info(name, tensor.type.tensor_type.elem_type, None))
        self.proto.initializer.extend(self.constants.values())
        opsets = [helper.make_opsetid(domain, version) for domain, version in self.opsets.items()]
        ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        return helper.make_model(self.proto, opset_imports=opsets, ir_version=ir_version)

    minimum = _elementwise("Min")
    maximum = _elementwise("Max")
    round = _elementwise("Round")
    floor = _elementwise("Floor")
    sqrt = _elementwise("Sqrt")
    exp = _elementwise("Exp")
    log = _elementwise("Log")
    min = _reduction("ReduceMin")
    max = _reduction("ReduceMax")
    sum = _reduction("ReduceSum")

    def clip(self, values: Tensor, low: Any, high: Any) -> Tensor:
        return self.minimum(self.maximum(values, low), high)

    def where(self, condition: Tensor, chosen: Any, otherwise: Any) -> Tensor:
        return self.node("Where", condition, *self._same_type([chosen, otherwise]))

    def arange(self, count: Any) -> Tensor:
        return self.alike("Range", 0, count, 1)

    def cumsum(self, values: Tensor, axis: int) -> Tensor:
        return self.node("CumSum", values, axis)

    def nonzero(self, mask: Tensor) -> Tensor:
        return self.node("NonZero", mask)

    def take(self, values: Any, positions: Any, axis: int = 0) -> Tensor:
        return self.node("Gather", values, positions, axis=axis)

    def reshape(self, values: Tensor, shape: Sequence[int]) -> Tensor:
        return self.node("Reshape", values, shape)

    def tile(self, values: Tensor, repeats: Sequence[int]) -> Tensor:
        return self.node("Tile", values, repeats)

    def swapaxes(self, values: Tensor, first: int, second: int) -> Tensor:
        swapped = {first: second, second: first}
        return self.node("Transpose", values, perm=[swapped.get(axis, axis) for axis in range(len(values.shape))])

    def concatenate(self, parts: Sequence[Any], axis: int = 0) -> Tensor:
        return self.alike("Concat", *parts, axis=axis)

    def stack(self, parts: Sequence[Tensor], axis: int = 0) -> Tensor:
        return self.concatenate([self.node("Unsqueeze", part, [axis]) for part in parts], axis)
