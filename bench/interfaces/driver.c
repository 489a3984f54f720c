/* Times the C interface. It prints fields that each end in a zero byte.
 *   driver graph MODEL INPUT.raw OUTPUT.raw       seconds to the first result, and of a later run
 *   driver answers MODEL [PROMPT TOKENS SCHEMA]...  each one's text and seconds
 *   driver tokens MODEL FILE...                   the seconds of a call for each
 * The first answer's time includes loading. */
#include <idaten/idaten.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void require(bool condition, const char* problem) {
  if (!condition) {
    fprintf(stderr, "error: %s\n", problem);
    exit(EXIT_FAILURE);
  }
}

static void check(idt_status status) {
  require(status == IDT_OK, idt_last_error());
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

enum { MOST_BYTES = 1 << 24, MOST_CALLS = 1 << 18 };
static _Alignas(64) char contents[MOST_BYTES];

static size_t read_contents(const char* path) {
  FILE* file = fopen(path, "rb");
  require(file != NULL, "an input cannot be opened");
  const size_t bytes = fread(contents, 1, sizeof contents, file);
  fclose(file);
  return bytes;
}

static int by_value(const void* first, const void* second) {
  const double difference = *(const double*)first - *(const double*)second;
  return (difference > 0) - (difference < 0);
}

/* Of the calls in half a second, or of three. */
static double median_seconds(void (*call)(void*), void* context) {
  static double times[MOST_CALLS];
  size_t count = 0;
  for (const double end = now() + 0.5; count < 3 || (count < MOST_CALLS && now() < end); ++count) {
    const double start = now();
    call(context);
    times[count] = now() - start;
  }
  qsort(times, count, sizeof *times, by_value);
  return times[count / 2];
}

static void invoke(void* execution) {
  check(idt_execution_invoke(execution));
}

/* For a graph of fixed shapes, with one input and an f32 output. */
static void time_graph(const char* path, const char* input, const char* output) {
  const size_t bytes = read_contents(input);
  idt_graph* graph;
  idt_program* program;
  idt_execution* execution;
  const double start = now();
  check(idt_graph_load(path, &graph));
  check(idt_program_create(graph, NULL, &program));
  check(idt_execution_create(program, NULL, &execution));
  check(idt_execution_bind_input(execution, 0, contents, bytes));
  invoke(execution);
  printf("%g%c", now() - start, 0);
  printf("%g%c", median_seconds(invoke, execution), 0);

  const void* data;
  idt_tensor_info info;
  check(idt_execution_output(execution, 0, &data, &info));
  size_t elements = 1;
  for (size_t axis = 0; axis < info.shape.rank; ++axis) {
    elements *= info.shape.extents[axis];
  }
  FILE* file = fopen(output, "wb");
  require(file != NULL, "the output cannot be opened");
  fwrite(data, sizeof(float), elements, file);
  fclose(file);
}

static bool print_text(void* user, const char* text, size_t length) {
  return fwrite(text, 1, length, user) == length;
}

static void time_answers(const char* name, char** requests, int count) {
  double start = now();
  const idt_model_options settings = {sizeof settings, .draft = "off"};
  idt_model* model;
  idt_session* session;
  check(idt_model_load(name, &settings, &model));
  check(idt_session_create(model, NULL, &session));
  for (char** request = requests; request + 3 <= requests + count; request += 3) {
    idt_generation_options options = idt_default_generation_options();
    options.temperature = 0;
    options.max_tokens = strtoul(request[1], NULL, 10);
    options.json_schema = request[2][0] == '\0' ? NULL : request[2];
    options.on_text = print_text;
    options.user = stdout;
    idt_prompt* prompt;
    check(idt_prompt_from_text(model, request[0], strlen(request[0]), &prompt));
    check(idt_session_generate(session, prompt, &options, NULL));
    idt_prompt_release(prompt);
    printf("%c%g%c", 0, now() - start, 0);
    start = now();
  }
}

struct Text {
  idt_model* model;
  size_t bytes;
};

static void tokenize(void* context) {
  const struct Text* text = context;
  idt_prompt* prompt;
  check(idt_prompt_from_text(text->model, contents, text->bytes, &prompt));
  idt_prompt_release(prompt);
}

static void time_tokens(const char* name, char** files, int count) {
  struct Text text;
  check(idt_model_load(name, NULL, &text.model));
  for (int index = 0; index < count; ++index) {
    text.bytes = read_contents(files[index]);
    printf("%g%c", median_seconds(tokenize, &text), 0);
  }
}

int main(int count, char** arguments) {
  require(count > 3, "the arguments are at the top of driver.c");
  if (strcmp(arguments[1], "graph") == 0 && count == 5) {
    time_graph(arguments[2], arguments[3], arguments[4]);
  } else if (strcmp(arguments[1], "answers") == 0) {
    time_answers(arguments[2], arguments + 3, count - 3);
  } else {
    time_tokens(arguments[2], arguments + 3, count - 3);
  }
}
