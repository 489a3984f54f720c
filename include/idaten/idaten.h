/* Idaten's C interface: graphs, model files and language models. It needs C99 or C++11.
 *
 * Errors
 *   E1  A call that can fail returns a status, and idt_last_error() then says why. No call throws
 *       or aborts, whatever its arguments say and even if memory runs out.
 *   E2  A failed call leaks nothing, sets a handle that it was to make to NULL, and leaves every
 *       other handle usable.
 *
 * Ownership
 *   O1  Each handle is released once, by the caller. Releasing NULL does nothing.
 *   O2  Handles may be released in any order: an object keeps alive the objects that it needs.
 *   O3  Arguments are copied, constants too. Only bound buffers and a host's parallel-for are
 *       borrowed. A loaded graph keeps its file open, and fails to compile if that is written to.
 *   O4  What a call returns a pointer to belongs to the handle, for as long as that call says.
 *   O5  A compiled program is not affected by later changes to its graph.
 *
 * Threads
 *   T1  Pools, weights caches, workspaces, programs, models and prompts may be used by any number
 *       of threads at once. Runs take turns on a workspace, and on the threads that a pool has
 * started. T2  A graph, an execution or a session takes one call at a time, from any thread. A call
 * that overlaps another, as from a callback, returns IDT_BUSY. So does a call from inside a host's
 *       parallel-for that needs the workspace of the run around it.
 *   T3  The *_set_cancelled functions may be called at any time, from a signal handler too.
 *   T4  Each thread has its own last error.
 *   T5  A forked child may use its parent's handles, if no call was running at the fork.
 *
 * Option structs start with their size, so that they can grow: set `size` to sizeof the struct. A
 * NULL pointer to options gives the defaults, and so does a zero member unless it says otherwise.
 * Text and paths are UTF-8. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifndef IDT_API
#if defined(__GNUC__) && !defined(_WIN32)
#define IDT_API __attribute__((visibility("default")))
#else
#define IDT_API
#endif
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using): this is C. */

/* ---- Statuses ---- */

typedef int32_t idt_status;
enum {
  IDT_OK = 0,
  IDT_INVALID_ARGUMENT = 1, /* Also a call out of order. */
  IDT_INVALID_FILE = 2,
  IDT_UNSUPPORTED = 3, /* Valid, but not implemented. */
  IDT_NOT_FOUND = 4,
  IDT_OUT_OF_MEMORY = 5,
  IDT_IO_ERROR = 6,
  IDT_NETWORK_ERROR = 7,
  IDT_CONTEXT_OVERFLOW = 8,
  IDT_CANCELLED = 9,
  IDT_BUSY = 10,
  IDT_INTERNAL_ERROR = 11
};

/* Why this thread's latest failed call failed. Valid until its next one fails. Never NULL, and cut
 * at 4 kB. */
IDT_API const char* idt_last_error(void);
/* Such as "0.1.0". */
IDT_API const char* idt_version(void);

/* ---- Tensors ---- */

typedef int32_t idt_dtype;
enum {
  IDT_F32 = 0,
  IDT_F16 = 1,
  IDT_BF16 = 2,
  IDT_F64 = 3,
  IDT_I8 = 4,
  IDT_I16 = 5,
  IDT_I32 = 6,
  IDT_I64 = 7,
  IDT_U8 = 8,
  IDT_U16 = 9,
  IDT_U32 = 10,
  IDT_U64 = 11,
  IDT_BOOL = 12 /* One byte, 0 or 1. */
};

#define IDT_MAX_RANK 8
/* An extent, or a rank, that is not known until an execution is reshaped. */
#define IDT_DYNAMIC SIZE_MAX

/* The outermost axis is first. Images are [N, C, H, W], however they lie in memory. */
typedef struct idt_shape {
  size_t rank;
  size_t extents[IDT_MAX_RANK];
} idt_shape;

typedef struct idt_tensor_info {
  const char* name; /* Empty if it has none. */
  idt_dtype dtype;
  idt_shape shape;
} idt_tensor_info;

/* ---- What programs share ---- */

/* Wherever a pool is optional, NULL means the process's own, which has a thread for each core that
 * may be used. No pool changes a result. */
typedef struct idt_pool idt_pool;

/* Calls task(context, index) once for each index below `count`, on any threads and in any order,
 * and returns when all have returned. The tasks need not run at the same time. */
typedef void (*idt_parallel_for)(void* host, size_t count,
                                 void (*task)(void* context, size_t index), void* context);

typedef struct idt_pool_options {
  size_t size;
  /* The caller's included. With 1 there is no pool: each call works on its own thread, and calls
   * run side by side. */
  size_t threads;
  /* How many groups of threads a language model is spread over; by default, one a NUMA node. */
  size_t groups;
  /* If set, no thread is started: the host does the work, on the `threads` that it has. */
  idt_parallel_for parallel_for;
  void* host; /* Must stay valid until all that was made with the pool is released. */
} idt_pool_options;

IDT_API idt_status idt_pool_create(const idt_pool_options* options, idt_pool** pool);
IDT_API void idt_pool_release(idt_pool* pool);

/* Programs that are compiled with one cache hold one copy of their weights. In memory that is true
 * of each weight that they have in common; in a file, of programs with all the same constants. */
typedef struct idt_weights_cache idt_weights_cache;

/* With a `path`, the packed weights live in that file: a later start maps it and packs nothing, and
 * processes share its pages. It is rebuilt if it is stale or damaged. NULL keeps them in memory. */
IDT_API idt_status idt_weights_cache_create(const char* path, idt_weights_cache** cache);
/* Of the memory that programs are keeping alive. */
IDT_API idt_status idt_weights_cache_bytes(const idt_weights_cache* cache, size_t* bytes);
IDT_API void idt_weights_cache_release(idt_weights_cache* cache);

/* Memory for intermediate values. It is as large as the largest need of its executions. */
typedef struct idt_workspace idt_workspace;

IDT_API idt_status idt_workspace_create(idt_workspace** workspace);
IDT_API idt_status idt_workspace_bytes(const idt_workspace* workspace, size_t* bytes);
/* Gives the memory back. The next invoke takes what it needs again. */
IDT_API idt_status idt_workspace_trim(idt_workspace* workspace);
IDT_API void idt_workspace_release(idt_workspace* workspace);

/* ---- Graphs ---- */

typedef struct idt_graph idt_graph;

/* A tensor of one graph. Other graphs refuse it. */
typedef uint64_t idt_value;
/* In place of an optional input. */
#define IDT_NO_VALUE 0

#define IDT_MAX_NUMBERS 16

/* A setting of an operator: `count` numbers, a word, or a graph. */
typedef struct idt_attribute {
  const char* name;
  size_t count;
  double numbers[IDT_MAX_NUMBERS];
  const char* text;
  const idt_graph* graph;
} idt_attribute;

IDT_API idt_status idt_graph_create(idt_graph** graph);
/* Both read an ONNX or TFLite model. A `path` of the form hf:owner/name/file is downloaded, and one
 * that goes on past a TFLite file picks a bundle's member or a signature. */
IDT_API idt_status idt_graph_load(const char* path, idt_graph** graph);
IDT_API idt_status idt_graph_load_bytes(const void* data, size_t bytes, idt_graph** graph);
IDT_API void idt_graph_release(idt_graph* graph);

/* Inputs and outputs are numbered in the order in which they are added. A name may be NULL. */
IDT_API idt_status idt_graph_add_input(idt_graph* graph, const char* name, idt_dtype dtype,
                                       const idt_shape* shape, idt_value* value);
IDT_API idt_status idt_graph_add_output(idt_graph* graph, const char* name, idt_value value);
/* The data is row-major, and `bytes` is exactly its size. */
IDT_API idt_status idt_graph_add_constant(idt_graph* graph, idt_dtype dtype, const idt_shape* shape,
                                          const void* data, size_t bytes, idt_value* value);
/* An f32 constant that is stored in one of GGUF's formats, such as "F16" or "Q4_0". The operators
 * "linear" and "embedding" keep it in that format. A core-only build may lack the block formats. */
IDT_API idt_status idt_graph_add_weights(idt_graph* graph, const char* format,
                                         const idt_shape* shape, const void* data, size_t bytes,
                                         idt_value* value);
/* Applies an operator, such as "convolution" or "relu", and gives its first `output_count` results.
 * docs/graph-operators.md lists each one's inputs and attributes. */
IDT_API idt_status idt_graph_add_node(idt_graph* graph, const char* op, const idt_value* inputs,
                                      size_t input_count, const idt_attribute* attributes,
                                      size_t attribute_count, idt_value* outputs,
                                      size_t output_count);
/* The name is valid until the graph next changes. */
IDT_API idt_status idt_graph_value_info(const idt_graph* graph, idt_value value,
                                        idt_tensor_info* info);

/* ---- Programs ---- */

/* A graph that has been optimised, with its kernels chosen and its weights packed. */
typedef struct idt_program idt_program;

typedef struct idt_program_options {
  size_t size;
  idt_pool* pool; /* Packs the weights, and runs the program. */
  idt_weights_cache* weights_cache;
  /* Convolutions and fully connected layers multiply and add in f16, if the CPU can. */
  bool native_f16;
} idt_program_options;

IDT_API idt_status idt_program_create(const idt_graph* graph, const idt_program_options* options,
                                      idt_program** program);
/* The arrays are valid for the program's life. */
IDT_API idt_status idt_program_inputs(const idt_program* program, const idt_tensor_info** inputs,
                                      size_t* count);
IDT_API idt_status idt_program_outputs(const idt_program* program, const idt_tensor_info** outputs,
                                       size_t* count);
IDT_API void idt_program_release(idt_program* program);

/* ---- Executions ---- */

/* One caller's use of a program: reshape it, bind its buffers, and invoke it. */
typedef struct idt_execution idt_execution;

typedef struct idt_execution_options {
  size_t size;
  idt_workspace* workspace; /* By default, one of its own. */
} idt_execution_options;

/* If the shapes of the program's inputs are fixed, it is reshaped already. */
IDT_API idt_status idt_execution_create(const idt_program* program,
                                        const idt_execution_options* options,
                                        idt_execution** execution);
IDT_API void idt_execution_release(idt_execution* execution);

/* Buffers are row-major unless these say otherwise: `channel_axis` is innermost in memory, and its
 * runs lie `channel_stride` elements apart, or without gaps for 0. An image in NHWC order has the
 * axis 1; a matrix with a row stride has the axis -1. Gaps are neither read nor written.
 * After a change, reshape. An output with a layout must be bound. */
IDT_API idt_status idt_execution_set_input_layout(idt_execution* execution, size_t index,
                                                  int channel_axis, size_t channel_stride);
IDT_API idt_status idt_execution_set_output_layout(idt_execution* execution, size_t index,
                                                   int channel_axis, size_t channel_stride);

/* Plans for one shape of each input, and never repacks. Repeating the current shapes does nothing;
 * other shapes unbind the buffers. */
IDT_API idt_status idt_execution_reshape(idt_execution* execution, const idt_shape* shapes,
                                         size_t count);
/* The rank is IDT_DYNAMIC if the shape depends on data. Such an output cannot be bound. */
IDT_API idt_status idt_execution_output_shape(const idt_execution* execution, size_t index,
                                              idt_shape* shape);

/* A buffer of `bytes` bytes needs its element's alignment, and no padding. It must be valid during
 * each invoke, and an output's elements may be no other buffer's. An output that is not bound, or
 * is bound to NULL, goes to memory of the execution's own. */
IDT_API idt_status idt_execution_bind_input(idt_execution* execution, size_t index,
                                            const void* data, size_t bytes);
IDT_API idt_status idt_execution_bind_output(idt_execution* execution, size_t index, void* data,
                                             size_t bytes);

/* Allocates nothing, if all outputs are bound and no shape depends on data. */
IDT_API idt_status idt_execution_invoke(idt_execution* execution);
/* A row-major output of the last invoke. The data is valid until the next invoke or reshape. */
IDT_API idt_status idt_execution_output(const idt_execution* execution, size_t index,
                                        const void** data, idt_tensor_info* info);
/* While this is set, a running invoke and any later one stop with IDT_CANCELLED. */
IDT_API void idt_execution_set_cancelled(idt_execution* execution, bool cancelled);

typedef struct idt_step {
  const char* node;   /* Its name; empty if it has none. */
  const char* op;     /* After fusion, such as "convolution+activation". */
  const char* kernel; /* "reference" for an operator that has none. */
  double flops;
  double start_seconds; /* From the start of the invoke. */
  double seconds;
} idt_step;

IDT_API idt_status idt_execution_set_profiling(idt_execution* execution, bool profiling);
/* The steps of the last invoke, which must have been profiled. Valid until this is next called. */
IDT_API idt_status idt_execution_profile(idt_execution* execution, const idt_step** steps,
                                         size_t* count);

/* ---- Language models. A core-only build does not have these functions. ---- */

typedef struct idt_model idt_model;
typedef int32_t idt_token;

typedef struct idt_model_options {
  size_t size;
  idt_pool* pool;
  idt_weights_cache* weights_cache;
  /* These take what the command line's --quant, --kv and --draft do. */
  const char* quant;
  const char* kv;
  const char* draft;
} idt_model_options;

typedef struct idt_model_info {
  size_t size;
  size_t vocabulary; /* The number of logits. */
  size_t context;    /* The most tokens in a sequence. */
  bool has_chat_template;
} idt_model_info;

/* `name` is a GGUF file, a Hugging Face folder, or hf:owner/name[/file.gguf] to download. */
IDT_API idt_status idt_model_load(const char* name, const idt_model_options* options,
                                  idt_model** model);
/* Set `info->size` first. */
IDT_API idt_status idt_model_describe(const idt_model* model, idt_model_info* info);
/* What a token prints, which may be part of a character and is not terminated; nothing for a
 * control token. Valid for the model's life. */
IDT_API idt_status idt_model_token_text(const idt_model* model, idt_token token, const char** text,
                                        size_t* length);
IDT_API void idt_model_release(idt_model* model);

/* Tokenized text. */
typedef struct idt_prompt idt_prompt;

typedef struct idt_message {
  const char* role; /* "system", "user" or "assistant". */
  const char* content;
} idt_message;

/* A text to continue, after BOS if the model wants one. The spelling of a special token is that
 * token, so put text that you do not trust in a chat. */
IDT_API idt_status idt_prompt_from_text(const idt_model* model, const char* text, size_t length,
                                        idt_prompt** prompt);
/* A conversation to answer, through the model's chat template. Messages always stay text. */
IDT_API idt_status idt_prompt_from_chat(const idt_model* model, const idt_message* messages,
                                        size_t count, idt_prompt** prompt);
IDT_API idt_status idt_prompt_from_tokens(const idt_token* tokens, size_t count,
                                          idt_prompt** prompt);
/* The array is valid for the prompt's life. */
IDT_API idt_status idt_prompt_tokens(const idt_prompt* prompt, const idt_token** tokens,
                                     size_t* count);
IDT_API void idt_prompt_release(idt_prompt* prompt);

/* One sequence and its KV cache. Each call takes a whole prompt, and evaluates only what follows
 * the part that the session has seen, so a conversation never starts over. */
typedef struct idt_session idt_session;

typedef struct idt_session_options {
  size_t size;
  size_t context; /* By default, the model's. Memory is taken only as it is needed. */
} idt_session_options;

/* Start from idt_default_generation_options(): here, zero is zero. */
typedef struct idt_generation_options {
  size_t size;
  size_t max_tokens;
  double temperature; /* 0 takes the likeliest token. */
  size_t top_k;       /* 0 for no limit. */
  double top_p;
  double min_p;
  double repeat_penalty;
  double presence_penalty;
  double frequency_penalty;
  int64_t seed; /* With a negative one, every run differs. */
  const char* const* stop_strings;
  size_t stop_string_count;
  /* Gets the answer as it becomes certain, in whole characters. False ends it, as cancelled. */
  bool (*on_text)(void* user, const char* text, size_t length);
  void* user;
  /* A JSON Schema, or NULL. The answer is then a valid value, unless it is cut short. */
  const char* json_schema;
} idt_generation_options;

/* Set `options->size` first. */
IDT_API idt_status idt_generation_options_reset(idt_generation_options* options);

static inline idt_generation_options idt_default_generation_options(void) {
  idt_generation_options options;
  options.size = sizeof options;
  idt_generation_options_reset(&options);
  return options;
}

typedef int32_t idt_finish_reason;
enum {
  IDT_FINISH_END = 0,     /* The model ended its answer. */
  IDT_FINISH_STOP = 1,    /* At a stop string. */
  IDT_FINISH_LENGTH = 2,  /* At max_tokens. */
  IDT_FINISH_CONTEXT = 3, /* The context is full. */
  IDT_FINISH_CANCELLED = 4
};

typedef struct idt_answer {
  const char* text; /* Terminated, and valid UTF-8. */
  size_t length;
  const idt_token* tokens; /* With the one that ended the answer. */
  size_t token_count;
  idt_finish_reason finish_reason;
  double prefill_seconds;
  double decode_seconds;
  const char* reasoning; /* Terminated. What the model thought in a chat, which is not in `text`. */
} idt_answer;

IDT_API idt_status idt_session_create(const idt_model* model, const idt_session_options* options,
                                      idt_session** session);
/* `answer` may be NULL. What it points to is valid until the session next generates. A cancelled
 * answer is no error. */
IDT_API idt_status idt_session_generate(idt_session* session, const idt_prompt* prompt,
                                        const idt_generation_options* options,
                                        const idt_answer** answer);
/* Of the token after the prompt. Valid until the session's next call. */
IDT_API idt_status idt_session_logits(idt_session* session, const idt_prompt* prompt,
                                      const float** logits, size_t* count);
/* While this is set, a running call and any later one stop. */
IDT_API void idt_session_set_cancelled(idt_session* session, bool cancelled);
IDT_API void idt_session_release(idt_session* session);

/* NOLINTEND(modernize-use-using) */

#ifdef __cplusplus
}
#endif
