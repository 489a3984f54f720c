// The multiply-adds that a WebAssembly engine can do on one core, with nothing to load.

#include <wasm_simd128.h>

// Enough independent sums to cover the latency, few enough for the registers that V8 leaves.
enum { sum_count = 12 };

static v128_t multiply_add(v128_t a, v128_t b, v128_t c) {
#ifdef __wasm_relaxed_simd__
  return wasm_f32x4_relaxed_madd(a, b, c);
#else
  return wasm_f32x4_add(wasm_f32x4_mul(a, b), c);
#endif
}

// Gives the number of operations, and something that depends on them all.
__attribute__((export_name("work"))) double work(int steps, float factor, float term) {
  v128_t sums[sum_count];
  for (int i = 0; i < sum_count; ++i) {
    sums[i] = wasm_f32x4_splat(term * (float)i);
  }
  const v128_t factors = wasm_f32x4_splat(factor);
  const v128_t terms = wasm_f32x4_splat(term);
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int i = 0; i < sum_count; ++i) {
      sums[i] = multiply_add(sums[i], factors, terms);
    }
  }
  for (int i = 1; i < sum_count; ++i) {
    sums[0] = wasm_f32x4_add(sums[0], sums[i]);
  }
  return wasm_i32x4_all_true(sums[0]) ? 2.0 * 4 * sum_count * steps : 0;
}
