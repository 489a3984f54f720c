// `idaten chat`: a conversation in the terminal.
#include <histedit.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <memory>

#include "base/error.h"
#include "common.h"
#include "llm/structured.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

// Nobody types the next key this soon after Enter, so the line break is part of a paste.
bool paste_continues() {
  return isatty(STDIN_FILENO) != 0 && input_is_waiting(std::chrono::milliseconds(20));
}

// Only the editor's own ed-newline can end a line, so Enter reaches it through a spare sequence.
constexpr const char* send_keys = "\030\n";

unsigned char on_enter(EditLine* editor, int /*key*/) {
  if (paste_continues()) {
    el_insertstr(editor, "\n");
    return CC_REFRESH;
  }
  el_push(editor, send_keys);
  return CC_NORM;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view blanks = " \t\r\n";
  text = text.substr(0, text.find_last_not_of(blanks) + 1);
  return text.empty() ? text : text.substr(text.find_first_not_of(blanks));
}

class LineEditor {
 public:
  LineEditor() {
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, 1000);
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_PROMPT, +[](EditLine* /*editor*/) { return "> "; });
    el_set(editor_.get(), EL_SIGNAL, 1);
    // The narrow call leaks its copies of the two strings.
    el_wset(editor_.get(), EL_ADDFN, L"enter", L"Send the message, unless it is being pasted",
            on_enter);
    bind(send_keys, "ed-newline");
    bind("^J", "enter");
    bind("^M", "enter");
    bind("^I", "ed-insert");
    bind("\033[1;5D", "ed-prev-word");  // Ctrl-Left
    bind("\033[1;5C", "em-next-word");  // Ctrl-Right
  }

  // A backslash at the end of a line continues the message. Ctrl-C gives an empty message, and the
  // end of the input none.
  std::optional<std::string> read_message() {
    const CatchSignal interrupt(SIGINT);
    std::string message;
    while (true) {
      int count = 0;
      const char* line = el_gets(editor_.get(), &count);
      if (CatchSignal::flag()) {
        print("\n");
        return "";
      }
      if (line == nullptr) {
        return message.empty() ? std::nullopt : std::optional(message);
      }
      message += line;
      // With the output redirected there is no editing, and the terminal hands over whole lines.
      if (isatty(STDOUT_FILENO) == 0 && paste_continues()) {
        continue;
      }
      message.erase(message.find_last_not_of("\r\n") + 1);
      if (!message.ends_with('\\')) {
        break;
      }
      message.back() = '\n';
    }
    if (!message.empty()) {
      HistEvent event;
      history(history_.get(), &event, H_ENTER, message.c_str());
    }
    return message;
  }

 private:
  void bind(const char* keys, const char* command) {
    el_set(editor_.get(), EL_BIND, keys, command, nullptr);
  }

  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{el_init("idaten", stdin, stdout, stderr),
                                                         el_end};
};

}  // namespace

void chat(const Options& options) {
  const llm::ModelFile file(locate_model(options), options.loading);
  const llm::Prompter prompter(file);
  if (!prompter.has_chat_template()) {
    fail(ErrorCode::Unsupported,
         "{} has no chat template; `idaten run` can continue a text with it", options.model);
  }
  Engine engine(file, options, &prompter.tokenizer());

  // In the C locale, which containers often have, the editor drops every letter outside ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  LineEditor editor;
  print_note("Ctrl-C stops an answer, /clear starts again, /exit or Ctrl-D leaves.\n");
  std::vector<text::Message> messages = start_conversation(options);
  while (const std::optional<std::string> message = editor.read_message()) {
    const std::string_view command = trimmed(*message);
    if (command == "/exit" || command == "/quit") {
      return;
    }
    if (command == "/clear") {
      messages = start_conversation(options);
    } else if (!command.empty()) {
      messages.push_back({"user", *message});
      try {
        Options turn = options;
        const llm::Prompt prompt = llm::structure_chat(
            prompter, messages, {.reasoning_effort = options.reasoning_effort}, turn.generation);
        messages.push_back({"assistant", answer(engine, prompter, prompt, turn).text});
      } catch (const Error& error) {
        if (error.code() != ErrorCode::ContextOverflow) {
          throw;
        }
        messages.pop_back();
        print_error(formatted("{}; /clear starts again", error.what()));
      }
    }
  }
  print("\n");
}

}  // namespace idaten::cli
