"""Exports a module with Idaten's partitioner, and runs it in ExecuTorch's runtime."""

import torch
from executorch.devtools.backend_debug import get_delegation_info
from executorch.exir import to_edge_transform_and_lower
from executorch.runtime import Runtime
from executorch_idaten import IdatenPartitioner


class Function(torch.nn.Module):
    """Passes its layers to the function, after the inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = torch.nn.ModuleList(layers)
        self.eval()

    def forward(self, *inputs):
        return self.function(*inputs, *self.layers)


def load(buffer):
    return Runtime.get().load_program(buffer).load_method("forward")


class Delegated:
    def __init__(self, module, inputs, dynamic_shapes=None, **options):
        self.module = module
        partitioner = IdatenPartitioner(**options)
        exported = torch.export.export(module, inputs, dynamic_shapes=dynamic_shapes)
        edge = to_edge_transform_and_lower(exported, partitioner=[partitioner])
        self.report = partitioner.report
        # The counts are ExecuTorch's own.
        info = get_delegation_info(edge.exported_program().graph_module)
        self.partitions = info.num_delegated_subgraphs
        program = edge.to_executorch()
        (plan,) = program.executorch_program.execution_plan
        self.host_operators = {operator.name for operator in plan.operators}
        self.buffer = program.buffer
        self.method = load(self.buffer)

    def assert_whole(self):
        assert (self.partitions, self.host_operators) == (1, set()), self.report

    def assert_matches_torch(self, inputs, tolerance=2e-5):
        with torch.no_grad():
            expected = torch.utils._pytree.tree_leaves(self.module(*inputs))
        actual = self.method.execute(inputs)
        torch.testing.assert_close(
            list(actual), expected, rtol=tolerance, atol=tolerance, equal_nan=True
        )


def check_whole(module, *inputs, tolerance=2e-5):
    delegated = Delegated(module, inputs)
    delegated.assert_whole()
    delegated.assert_matches_torch(inputs, tolerance)
    return delegated


def random(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
