// `idaten chat`: a conversation in the terminal.
#include <histedit.h>

#include <clocale>
#include <csignal>
#include <memory>

#include "base/error.h"
#include "common.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

class LineEditor {
 public:
  LineEditor() {
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, 1000);
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_PROMPT, +[](EditLine* /*editor*/) { return "> "; });
    el_set(editor_.get(), EL_SIGNAL, 1);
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
  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{el_init("idaten", stdin, stdout, stderr),
                                                         el_end};
};

}  // namespace

void chat(const Options& options) {
  const llm::ModelFile file(locate_model(options));
  const llm::Prompter prompter(file);
  if (!prompter.has_chat_template()) {
    fail(ErrorCode::Unsupported,
         "{} has no chat template; `idaten run` can continue a text with it", options.model);
  }
  Engine engine(file, options);

  // In the C locale, which containers often have, the editor drops every letter outside ASCII.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  LineEditor editor;
  fmt::print(stderr, "Ctrl-C stops an answer, /clear starts again, Ctrl-D leaves.\n");
  std::vector<text::Message> messages = start_conversation(options);
  while (const std::optional<std::string> message = editor.read_message()) {
    if (*message == "/clear") {
      messages = start_conversation(options);
    } else if (!message->empty()) {
      messages.push_back({"user", *message});
      try {
        messages.push_back(
            {"assistant", answer(engine, prompter, prompter.chat(messages), options).text});
      } catch (const Error& error) {
        if (error.code() != ErrorCode::ContextOverflow) {
          throw;
        }
        messages.pop_back();
        print_error(fmt::format("{}; /clear starts again", error.what()));
      }
    }
  }
  print("\n");
}

}  // namespace idaten::cli
