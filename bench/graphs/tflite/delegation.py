"""Finds the operators that LiteRT does not hand to XNNPACK."""

from ai_edge_litert.interpreter import Interpreter

# XNNPACK leaves an embedding lookup, the widening of its table and a mask's conversion, all brief.
MAY_STAY_IN_LITERT = {"GATHER", "DEQUANTIZE", "CAST"}


def undelegated_operators(content: bytes) -> set[str]:
    """LiteRT lists the replaced operators too, so this walks back from the outputs."""
    interpreter = Interpreter(model_content=content)
    interpreter.allocate_tensors()
    # Delegates come last in the list, and so override the operators that they replace.
    producers = {out: each for each in interpreter._get_ops_details() for out in each["outputs"]}
    pending = [output["index"] for output in interpreter.get_output_details()]
    names = set()
    while pending:
        if operator := producers.pop(pending.pop(), None):
            names.add(operator["op_name"])
            pending.extend(operator["inputs"])
    return names - {"DELEGATE"}
