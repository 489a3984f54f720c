"""Writes FX nodes, as they are, in the form that blob.h describes."""

import json
import operator
import struct
import zlib
from collections.abc import Iterable
from typing import Any

import torch
from executorch.exir.tensor import dim_order_from_stride
from torch.fx import Node

VERSION = 1

Record = dict[str, Any]


def seal(description: Record, constants: Iterable[bytes] = ()) -> bytes:
    text = json.dumps(description, separators=(",", ":")).encode()
    parts = [struct.pack("<Q", len(text)), text, *constants]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([b"IDATENET", struct.pack("<II", VERSION, checksum), *parts])


def is_operator(node: Node) -> bool:
    """A getitem is none: it only names a result of the node before it."""
    return bool(node.op == "call_function" and node.target is not operator.getitem)


def results_of(node: Node) -> list[Node]:
    """The getitem nodes that belong to an operator with several results."""
    return [user for user in node.users if user.target is operator.getitem]


def operator_name(node: Node) -> str:
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        is_plain = getattr(node.target, "__module__", None) in ("_operator", "torch")
        return ("operator." if is_plain else "") + getattr(node.target, "__name__", "unknown")
    return ".".join(filter(None, [*schema.name.split("::"), schema.overload_name]))


def dim_order(value: object) -> list[int]:
    """The one that ExecuTorch will plan for a tensor. Any other value has none."""
    order = dim_order_from_stride(value.stride()) if isinstance(value, torch.Tensor) else ()
    return [int(axis) for axis in order]


def _arguments(node: Node) -> list[Any]:
    schema = getattr(node.target, "_schema", None)
    if schema is None:
        # The last keeps the dependencies that lie deeper, as in a higher-order operator's operands.
        is_flat = not node.kwargs and all(isinstance(each, Node | int) for each in node.args)
        return list(node.args) if is_flat else [node.all_input_nodes]
    rest = schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(each.name, each.default_value) for each in rest)]


def _describe(node: Node) -> Record:
    value = node.meta.get("val")
    if isinstance(value, torch.Tensor):
        shape = [extent if isinstance(extent, int) else None for extent in value.shape]
        kind = value.dtype if value.layout is torch.strided else value.layout
        return {"name": node.name, "type": str(kind).removeprefix("torch."), "shape": shape}
    name = "SymInt" if type(value) is int else type(value).__name__
    return {"name": node.name, "type": name, "shape": []}


def _narrowest(codes: torch.Tensor) -> int:
    """The fewest bits that hold each element of an int8 matrix, in rows of whole bytes."""
    if codes.dtype is not torch.int8 or codes.dim() != 2 or codes.numel() == 0:
        return 8
    reach = max(int(codes.max()) + 1, -int(codes.min()))
    fitting = [bits for bits in (2, 4) if reach <= 1 << bits - 1 and codes.shape[1] * bits % 8 == 0]
    return min(fitting, default=8)


def _to_bytes(tensor: torch.Tensor, bits: int) -> bytes:
    data = tensor.detach().contiguous().flatten().view(torch.uint8)
    if bits < 8:
        fields = (data & (1 << bits) - 1).view(-1, 8 // bits)
        data = (fields << torch.arange(0, 8, bits, dtype=torch.uint8)).sum(1, dtype=torch.uint8)
    return bytes(data.numpy().tobytes())


class GraphWriter:
    def __init__(self) -> None:
        self._indices: dict[Node, int] = {}
        self._tensors: list[Record] = []
        self._nodes: list[Record] = []
        self._constants: list[bytes] = []
        self._offset = 0

    def add_constant(self, node: Node, tensor: torch.Tensor) -> None:
        bits = _narrowest(tensor)
        data = _to_bytes(tensor, bits)
        self._tensors[self._index(node)].update(offset=self._offset, size=len(data), bits=bits)
        self._constants.append(data)
        self._offset += len(data)

    def add_node(self, node: Node, **hints: bool) -> None:
        outputs: list[int | None] = []
        value = node.meta.get("val")
        if isinstance(value, list | tuple):
            outputs = [None] * len(value)
            for result in results_of(node):
                place: Any = result.args[1]
                if (known := outputs[place]) is not None:
                    self._indices[result] = known
                outputs[place] = self._index(result)
        else:
            outputs = [self._index(node)]
        arguments = [
            [*map(self._element, each)] if isinstance(each, list | tuple) else self._element(each)
            for each in _arguments(node)
        ]
        record = {"name": node.name, "type": operator_name(node), "arguments": arguments}
        self._nodes.append({**record, "outputs": outputs, **hints})

    def port(self, node: Node) -> Record:
        """An input or an output."""
        return {"tensor": self._index(node), "order": dim_order(node.meta["val"])}

    def reference(self, node: Node) -> Record:
        """A port whose dim order does not matter."""
        return {"tensor": self._index(node), "order": []}

    def withheld(self, node: Node) -> Record:
        """A constant, without its elements."""
        value = node.meta["val"]
        return {"tensor": self._index(node), "size": value.numel() * value.element_size()}

    def finish(self, inputs: list[Record], outputs: list[Record], **more: Any) -> bytes:
        description = {"tensors": self._tensors, "nodes": self._nodes}
        return seal({**description, "inputs": inputs, "outputs": outputs, **more}, self._constants)

    def _index(self, node: Node) -> int:
        if node not in self._indices:
            self._indices[node] = len(self._tensors)
            self._tensors.append(_describe(node))
        return self._indices[node]

    def _element(self, value: Any) -> Any:
        if isinstance(value, Node):
            return {"tensor": self._index(value)}
        if isinstance(value, int):
            return int(value)
        if isinstance(value, float):
            return {"real": repr(float(value))}
        return None if value is None else str(value)
