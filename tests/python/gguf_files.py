"""Reads and changes GGUF files with the `gguf` package."""

import contextlib

import gguf
import numpy as np


def read_tensors(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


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


def edited(source, output, edit):
    """A copy of a float file, after edit(settings, tensors)."""
    reader = gguf.GGUFReader(source)
    fields = {key: field for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    settings = {key: (field.contents(), *field.types) for key, field in fields.items()}
    tensors = {tensor.name: tensor.data for tensor in reader.tensors}
    edit(settings, tensors)
    writer = gguf.GGUFWriter(output, settings.pop("general.architecture")[0])
    for key, value in settings.items():
        writer.add_key_value(key, *value)
    for name, data in tensors.items():
        writer.add_tensor(name, data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return output


def merge_rows(tensors, merges):
    """Replaces modules with one that has all their rows. Names start with the layer's number."""
    for whole, parts in merges.items():
        for kind in ("weight", "bias"):
            if f"blk.{parts[0]}.{kind}" in tensors:
                rows = [tensors.pop(f"blk.{part}.{kind}") for part in parts]
                tensors[f"blk.{whole}.{kind}"] = np.concatenate(rows)
