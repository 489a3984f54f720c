"""The speed of the WebAssembly builds."""
