"""The half of the backend that runs at export."""

from typing import Any, final

import torch
from executorch.exir.backend.backend_details import BackendDetails, PreprocessResult
from executorch.exir.backend.compile_spec_schema import CompileSpec
from executorch.exir.backend.partitioner import DelegationSpec, Partitioner, PartitionResult
from executorch.exir.backend.utils import tag_constant_data
from executorch.runtime import Runtime
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node

from executorch_idaten import _native
from executorch_idaten._graph import GraphWriter, dim_order, is_operator, operator_name, results_of

# Idaten fuses these better than the nodes that they decompose into.
_KEPT_WHOLE = {
    "aten.linear": torch.ops.aten.linear.default,
    "aten.scaled_dot_product_attention": torch.ops.aten.scaled_dot_product_attention.default,
}
# The stock runtime has no kernels for these.
_QUANTISING = ("quantized_decomposed.", "torchao.")
_HOST_OPERATORS = {name.split(".")[0] for name in Runtime.get().operator_registry.operator_names}


def _constant_names(program: ExportedProgram) -> dict[str, str]:
    """From each placeholder that never changes to its name in the program's state."""
    signature = program.graph_signature
    mutated = {*signature.buffers_to_mutate.values(), *signature.parameters_to_mutate.values()}
    names = {
        **signature.inputs_to_parameters,
        **signature.inputs_to_buffers,
        **signature.inputs_to_lifted_tensor_constants,
    }
    return {placeholder: name for placeholder, name in names.items() if name not in mutated}


def _is_unusual(value: object) -> bool:
    """Whether it is a tensor that many of ExecuTorch's kernels reject, and only when they run."""
    if not isinstance(value, torch.Tensor):
        return False
    return (
        value.dtype in (torch.uint16, torch.uint32, torch.uint64)
        or value.layout is not torch.strided
        or any(isinstance(stride, int) and stride == 0 for stride in value.stride())
        or dim_order(value) != list(range(value.dim()))
    )


def _is_required(node: Node) -> bool:
    """Whether ExecuTorch may lack a kernel for it, or for a node that would follow it there."""
    schema = getattr(node.target, "_schema", None)
    neighbours = [node, *node.all_input_nodes]
    return (
        operator_name(node) in _KEPT_WHOLE
        or (schema is not None and schema.name not in _HOST_OPERATORS)
        or any(operator_name(each).startswith(_QUANTISING) for each in neighbours)
        or any(_is_unusual(each.meta.get("val")) for each in neighbours)
    )


def _is_supported(node: Node) -> bool:
    writer = GraphWriter()
    writer.add_node(node)
    places, _ = _native.plan(writer.finish([], [], options=[("slow_operators", "true")]), 1)
    return places != [0]


@final
class IdatenBackend(BackendDetails):
    @staticmethod
    def preprocess(edge_program: ExportedProgram, compile_specs: list[CompileSpec]) -> Any:
        writer = GraphWriter()
        names = _constant_names(edge_program)
        state = {**edge_program.state_dict, **edge_program.constants}
        inputs = []
        for node in edge_program.graph.nodes:
            if is_operator(node):
                writer.add_node(node)
            elif node.op == "placeholder" and node.name in names:
                writer.add_constant(node, state[names[node.name]])
            elif node.op == "placeholder":
                inputs.append(writer.port(node))
        outputs = [writer.port(node) for node in edge_program.graph.output_node().args[0]]
        blob = writer.finish(inputs, outputs)
        _native.check(blob)
        return PreprocessResult(processed_bytes=blob)


@final
class IdatenPartitioner(Partitioner):
    """Delegates what Idaten can run.

    The options are `least_work`, `native_f16`, `report` and `slow_operators`; a bad one raises
    ValueError. Afterwards the attribute `report` says what was delegated of the last method, and
    why the rest was not.
    """

    def __init__(self, **options: object) -> None:
        super().__init__()
        self._options = [(key, str(value)) for key, value in options.items()]
        _, self.report = _native.plan(GraphWriter().finish([], [], options=self._options), 0)
        specs = [
            CompileSpec(key, value.encode()) for key, value in self._options if key == "native_f16"
        ]
        self._delegation = DelegationSpec(IdatenBackend.__name__, specs)

    def ops_to_not_decompose(self, ep: ExportedProgram) -> tuple[list[Any], None]:
        """An operator is kept only if all of its nodes can be delegated.

        ExecuTorch can also ask node by node, but then traces attention with other strides, and
        fails at the views that follow it.
        """
        kept = dict(_KEPT_WHOLE)
        for module in ep.graph_module.modules():
            for node in module.graph.nodes if isinstance(module, GraphModule) else ():
                name = operator_name(node)
                # The branches of a cond and the bodies of loops stay with the host.
                if name in kept and not (module is ep.graph_module and _is_supported(node)):
                    del kept[name]
        return list(kept.values()), None

    def partition(self, exported_program: ExportedProgram) -> PartitionResult:
        graph = exported_program.graph
        writer = GraphWriter()
        constants = set(_constant_names(exported_program))
        withheld = [writer.withheld(node) for node in graph.nodes if node.name in constants]
        nodes = list(filter(is_operator, graph.nodes))
        for node in nodes:
            is_constant = all(each.name in constants for each in node.all_input_nodes)
            if is_constant:
                constants.update(each.name for each in [node, *results_of(node)])
            writer.add_node(node, required=_is_required(node), constant=is_constant)
        outputs = [writer.reference(node) for node in graph.output_node().all_input_nodes]
        request = writer.finish([], outputs, withheld=withheld, options=self._options)
        places, self.report = _native.plan(request, len(nodes))

        tags = {}
        for node, place in zip(nodes, places, strict=True):
            if place != 0:
                tags[f"idaten{place}"] = self._delegation
                for member in [node, *results_of(node)]:
                    member.meta["delegation_tag"] = f"idaten{place}"
        tag_constant_data(exported_program)
        return PartitionResult(exported_program, tags)
