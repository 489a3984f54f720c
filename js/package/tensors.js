// Between typed arrays and the bytes that the module takes.
import { IdatenError } from "./errors.js";

// JavaScript has no arrays of f16, bf16 or bool, so those are their bits.
const ARRAYS = {
  f32: Float32Array, f16: Uint16Array, bf16: Uint16Array, f64: Float64Array,
  i8: Int8Array, i16: Int16Array, i32: Int32Array, i64: BigInt64Array,
  u8: Uint8Array, u16: Uint16Array, u32: Uint32Array, u64: BigUint64Array, bool: Uint8Array,
};
const MAX_EXTENT = 2 ** 31 - 1;

function toInput({ name, dtype }, tensor) {
  const refuse = (reason) => {
    throw new IdatenError("invalid-argument", `the input ${name} ${reason}`);
  };
  if (tensor === undefined) refuse("is missing");
  const { data, shape } = tensor ?? {};
  if (!(data instanceof ARRAYS[dtype])) {
    refuse(`is ${dtype}, so it must be {data: ${ARRAYS[dtype].name}, shape}`);
  }
  const isExtent = (extent) => Number.isInteger(extent) && extent >= 0 && extent <= MAX_EXTENT;
  if (!Array.isArray(shape) || !shape.every(isExtent)) {
    refuse(`has the shape [${shape}]; it must be an array of whole numbers below 2^31`);
  }
  if (shape.reduce((count, extent) => count * extent, 1) !== data.length) {
    refuse(`has ${data.length} elements, which do not fill the shape [${shape}]`);
  }
  // A view would take its whole buffer along. The slice of Node's Buffer is still a view.
  const { buffer } = data.byteLength === data.buffer.byteLength ? data : new ARRAYS[dtype](data);
  return { shape, bytes: new Uint8Array(buffer) };
}

export function toInputs(ports, tensors) {
  const names = ports.map(({ name }) => name);
  const unknown = Object.keys(tensors ?? {}).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const message = `the model has no input ${unknown}; it has ${names.join(", ")}`;
    throw new IdatenError("invalid-argument", message);
  }
  return ports.map((port) => toInput(port, tensors?.[port.name]));
}

export function fromOutputs(outputs) {
  const entry = ({ name, dtype, shape, bytes }) =>
    [name, { dtype, shape, data: new ARRAYS[dtype](bytes.buffer) }];
  return Object.fromEntries(outputs.map(entry));
}
