// Prints, as JSON, the operations a second of one core's f32 FMA and int8 dot product instructions.
// It is compiled for the machine that it runs on. A figure is null if there is no such instruction.

#include <stdio.h>
#include <time.h>

#if defined(__AVX512F__)
#define VECTOR_BYTES 64
#elif defined(__AVX__)
#define VECTOR_BYTES 32
#else
#define VECTOR_BYTES 16
#endif

#if defined(__FMA__)
#define FMA "vfmadd231ps %1, %1, %0"
#elif defined(__aarch64__)
#define FMA "fmla %0.4s, %1.4s, %1.4s"
#endif

#if defined(__AVX512VNNI__)
#define DOT "vpdpbusd %1, %1, %0"
#elif defined(__AVXVNNI__)
#define DOT "%{vex%} vpdpbusd %1, %1, %0"
#elif defined(__ARM_FEATURE_DOTPROD)
#define DOT "sdot %0.4s, %1.16b, %1.16b"
#endif

#ifdef __aarch64__
#define REGISTER "w"
#else
#define REGISTER "x"
#endif

typedef float Vector __attribute__((vector_size(VECTOR_BYTES)));

// Enough independent sums to cover the latency, few enough for 16 registers.
enum { sum_count = 14, steps = 200000, trials = 40 };

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

// A macro, since the text of an instruction must be a literal. The best trial counts.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define PRINT_RATE(instruction, products)                                         \
  do {                                                                            \
    const Vector ones = (Vector){0} + 1.0F;                                       \
    double best = 0;                                                              \
    for (int trial = 0; trial < trials; ++trial) {                                \
      Vector sums[sum_count] = {0};                                               \
      const double start = now();                                                 \
      for (int step = 0; step < steps; ++step) {                                  \
        _Pragma("GCC unroll 14") for (int i = 0; i < sum_count; ++i) {            \
          __asm__ volatile(instruction : "+" REGISTER(sums[i]) : REGISTER(ones)); \
        }                                                                         \
      }                                                                           \
      const double rate = 2.0 * (products) * sum_count * steps / (now() - start); \
      best = rate > best ? rate : best;                                           \
    }                                                                             \
    printf("%.4g", best);                                                         \
  } while (0)
// NOLINTEND(bugprone-macro-parentheses)

int main(void) {
  printf("{\"f32\": ");
#ifdef FMA
  PRINT_RATE(FMA, VECTOR_BYTES / 4.0);
#else
  printf("null");
#endif
  printf(", \"int8\": ");
#ifdef DOT
  PRINT_RATE(DOT, VECTOR_BYTES);
#else
  printf("null");
#endif
  printf("}\n");
  return 0;
}
