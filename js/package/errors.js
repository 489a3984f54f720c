// The engine's errors, as exceptions.

// In the order of idaten.h's statuses, which start at 1.
const CODES = [
  "invalid-argument", "invalid-file", "unsupported", "not-found", "out-of-memory", "io",
  "network", "context-overflow", "cancelled", "busy", "internal",
];

export class IdatenError extends Error {
  name = "IdatenError";

  constructor(code, message) {
    super(message);
    this.code = code;
  }
}

// What a call into the module gave.
export function unwrap({ value, status, message }) {
  if (status) throw new IdatenError(CODES[status - 1], message);
  return value;
}
