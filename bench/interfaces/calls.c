/* Prints the seconds of one invoke of a one-operator graph or, given a model and a prompt, of one
 * greedy answer. */
#include <idaten/idaten.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static void check(idt_status status) {
  if (status != IDT_OK) {
    fprintf(stderr, "error: %s\n", idt_last_error());
    exit(EXIT_FAILURE);
  }
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double time_invoke(void) {
  enum { CALLS = 1000000, ELEMENTS = 16 };
  static float input[ELEMENTS], output[ELEMENTS];
  idt_graph* graph;
  idt_program* program;
  idt_execution* execution;
  idt_value x;
  check(idt_graph_create(&graph));
  check(idt_graph_add_input(graph, "x", IDT_F32, &(idt_shape){1, {ELEMENTS}}, &x));
  check(idt_graph_add_node(graph, "relu", &x, 1, NULL, 0, &x, 1));
  check(idt_graph_add_output(graph, "y", x));
  check(idt_program_create(graph, NULL, &program));
  check(idt_execution_create(program, NULL, &execution));
  const double start = now();
  for (int call = 0; call < CALLS; ++call) {
    check(idt_execution_bind_input(execution, 0, input, sizeof input));
    check(idt_execution_bind_output(execution, 0, output, sizeof output));
    check(idt_execution_invoke(execution));
  }
  return (now() - start) / CALLS;
}

static bool discard(void* user, const char* text, size_t length) {
  return user == NULL && text != NULL && length != 0;
}

static double time_answer(const char* name, const char* text, size_t tokens) {
  const idt_model_options settings = {sizeof settings, .draft = "off"};
  idt_generation_options options = idt_default_generation_options();
  options.temperature = 0;
  options.max_tokens = tokens;
  options.on_text = discard;
  idt_model* model;
  idt_session* session;
  idt_prompt* prompt;
  check(idt_model_load(name, &settings, &model));
  const double start = now();
  check(idt_session_create(model, NULL, &session));
  check(idt_prompt_from_text(model, text, strlen(text), &prompt));
  check(idt_session_generate(session, prompt, &options, NULL));
  return now() - start;
}

int main(int count, char** arguments) {
  printf("%g\n", count == 4
                     ? time_answer(arguments[1], arguments[2], strtoul(arguments[3], NULL, 10))
                     : time_invoke());
}
