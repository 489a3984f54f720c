"""Changes GGUF files with the `gguf` package."""

import contextlib

import gguf


@contextlib.contextmanager
def editable(path, name):
    """A tensor whose data and header fields are the file's own bytes."""
    reader = gguf.GGUFReader(path, "r+")
    yield next(tensor for tensor in reader.tensors if tensor.name == name)
    reader.data.flush()


def rewrite(source, output, convert=lambda tensor: (tensor.data, tensor.tensor_type), **splitting):
    """Copies a file, with each tensor's data and type as `convert` gives them."""
    reader = gguf.GGUFReader(source)
    fields = {key: field for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    writer = gguf.GGUFWriter(output, fields.pop("general.architecture").contents(), **splitting)
    for key, field in fields.items():
        writer.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        data, kind = convert(tensor)
        writer.add_tensor(tensor.name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output
