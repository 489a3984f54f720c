/* A conversation in the terminal, with streamed answers. Ctrl-C stops an answer, and Ctrl-D ends.
 *
 *   chat hf:HuggingFaceTB/SmolLM2-360M-Instruct */
#include <idaten/idaten.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static idt_session* session;
static idt_message* messages;
static size_t message_count;

static void check(idt_status status) {
  if (status != IDT_OK) {
    fprintf(stderr, "error: %s\n", idt_last_error());
    exit(EXIT_FAILURE);
  }
}

static void remember(const char* role, const char* content) {
  idt_message* grown = realloc(messages, (message_count + 1) * sizeof *messages);
  char* copy = strdup(content);
  if (grown == NULL || copy == NULL) {
    perror("error");
    exit(EXIT_FAILURE);
  }
  messages = grown;
  messages[message_count++] = (idt_message){role, copy};
}

static bool print(void* file, const char* text, size_t length) {
  return fwrite(text, 1, length, file) == length && fflush(file) == 0;
}

static void stop_answer(int signal_number) {
  (void)signal_number;
  idt_session_set_cancelled(session, true); /* NOLINT(bugprone-signal-handler): rule T3. */
}

static void answer(const idt_model* model) {
  idt_generation_options options = idt_default_generation_options();
  options.on_text = print;
  options.user = stdout;

  /* The prompt is the whole conversation, but the session evaluates only what is new. */
  idt_prompt* prompt;
  const idt_answer* result;
  check(idt_prompt_from_chat(model, messages, message_count, &prompt));
  idt_session_set_cancelled(session, false);
  signal(SIGINT, stop_answer);
  check(idt_session_generate(session, prompt, &options, &result));
  signal(SIGINT, SIG_DFL);
  idt_prompt_release(prompt);
  remember("assistant", result->text);
  putchar('\n');
}

int main(int count, char** arguments) {
  if (count != 2) {
    fputs("usage: chat MODEL\n", stderr);
    return 2;
  }
  idt_model* model;
  check(idt_model_load(arguments[1], NULL, &model));
  check(idt_session_create(model, NULL, &session));

  char* line = NULL;
  size_t capacity = 0;
  while (fputs("> ", stderr), getline(&line, &capacity, stdin) > 0) {
    line[strcspn(line, "\r\n")] = '\0';
    remember("user", line);
    answer(model);
  }

  free(line);
  while (message_count > 0) {
    free((char*)messages[--message_count].content);
  }
  free(messages);
  idt_session_release(session);
  idt_model_release(model);
  return EXIT_SUCCESS;
}
