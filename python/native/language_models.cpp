// Language models, under idaten.LLM. The GIL guards everything here but a conversation that is
// lent.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "api/language_model.h"
#include "arrays.h"
#include "base/error.h"
#include "bindings.h"
#include "interruption.h"
#include "llm/structured.h"

namespace idaten::python {
namespace {

using api::Conversation;
using llm::GenerationOptions;
using llm::Prompt;

// Lends each concurrent call a conversation, and so a KV cache, of its own.
class Lender {
 public:
  struct GiveBack {
    Lender* lender;
    void operator()(Conversation* conversation) const {
      std::unique_ptr<Conversation> owned(conversation);
      if (lender->idle_.size() < max_idle) {
        lender->idle_.push_back(std::move(owned));
      }
    }
  };
  using Loan = std::unique_ptr<Conversation, GiveBack>;

  Lender(std::shared_ptr<const api::LanguageModel> model, size_t context)
      : model_(std::move(model)), context_(llm::context_of(model_->config(), {context})) {
    idle_.reserve(max_idle);
  }
  Lender(const Lender&) = delete;
  Lender& operator=(const Lender&) = delete;

  const api::LanguageModel& model() const { return *model_; }
  size_t context() const { return context_; }
  void release_memory() { idle_.clear(); }

  // Prefers the one that has seen the most of the prompt.
  Loan lend(const Prompt& prompt) {
    if (idle_.empty()) {
      return {std::make_unique<Conversation>(model_, context_).release(), {this}};
    }
    const auto chosen = std::ranges::max_element(idle_, {}, [&](const auto& conversation) {
      return std::ranges::mismatch(prompt.tokens, conversation->session.tokens()).in1;
    });
    Loan loan(chosen->release(), {this});
    idle_.erase(chosen);
    return loan;
  }

 private:
  // Each keeps its KV pages, so a burst of callers must not leave one apiece.
  static constexpr size_t max_idle = 4;

  std::shared_ptr<const api::LanguageModel> model_;
  size_t context_;
  std::vector<std::unique_ptr<Conversation>> idle_;
};

// The lender must outlive it.
class Stream {
 public:
  Stream(Lender& lender, const Prompt& prompt, const GenerationOptions& options)
      : loan_(lender.lend(prompt)),
        generator_(std::in_place, loan_->session, lender.model().tokenizer(), prompt, options) {}

  std::optional<std::string> next() {
    check_idle();
    std::optional<std::string> text;
    if (generator_) {
      is_running_ = true;
      try {
        run_interruptibly(loan_->cancelled, [&] { text = generator_->next(); });
      } catch (...) {
        is_running_ = false;
        close();
        throw;
      }
      is_running_ = false;
    }
    if (!text) {
      close();
    }
    return text;
  }

  void close() {
    check_idle();
    if (generator_) {
      generator_->cancel();
      result_ = generator_->result();
      generator_.reset();
      loan_.reset();
    }
  }

  std::optional<llm::Generation> result() const { return result_; }

 private:
  void check_idle() const {
    if (is_running_) {
      fail(ErrorCode::InvalidArgument, "another thread is reading this stream");
    }
  }

  Lender::Loan loan_;
  std::optional<llm::Generator> generator_;
  std::optional<llm::Generation> result_;
  bool is_running_ = false;
};

std::unique_ptr<Lender> load(const std::filesystem::path& name, size_t threads, size_t context,
                             const CachePath& cache_path, const std::string& quant,
                             const std::string& kv, const std::filesystem::path& draft) {
  const auto cache = open_cache(cache_path);
  const api::ModelSettings settings = {api::language_model_pool(threads),
                                       cache.get(),
                                       quant,
                                       kv,
                                       draft.string(),
                                       stop_download_at_signal};
  std::shared_ptr<const api::LanguageModel> model;
  {
    const ReleasedGil released;
    model = std::make_shared<const api::LanguageModel>(name.string(), settings);
  }
  return std::make_unique<Lender>(std::move(model), context);
}

std::vector<llm::Generation> generate(Lender& lender, const std::vector<Prompt>& prompts,
                                      const GenerationOptions& options) {
  std::vector<llm::Generation> answers;
  const Lender::Loan loan = lender.lend(prompts.size() == 1 ? prompts.front() : Prompt());
  const text::Tokenizer& tokenizer = lender.model().tokenizer();
  run_interruptibly(loan->cancelled, [&] {
    // A single prompt stays cached, for the next turn of its conversation.
    answers = prompts.size() == 1
                  ? std::vector{llm::generate(loan->session, tokenizer, prompts[0], options, {})}
                  : llm::generate_batch(loan->session, tokenizer, prompts, options);
  });
  return answers;
}

nb::object logits(Lender& lender, const Prompt& prompt, bool every_position) {
  const Lender::Loan loan = lender.lend(every_position ? Prompt() : prompt);
  llm::Session& session = loan->session;
  session.evaluator().check(0, prompt.tokens);
  const size_t vocabulary = lender.model().config().vocabulary;
  const Shape shape = every_position ? Shape{prompt.tokens.size(), vocabulary} : Shape{vocabulary};
  platform::require_memory(ir::TensorType{DType::F32, shape}.bytes(), "the logits");
  const Array array = ArrayType(DType::F32).allocate(shape);
  run_interruptibly(loan->cancelled, [&] {
    auto* next = static_cast<float*>(array.data());
    const auto keep = [&](std::span<const float> row) { next = std::ranges::copy(row, next).out; };
    if (every_position) {
      session.truncate(0);
      session.append(prompt.tokens, keep);
    } else {
      keep(session.assign(prompt.tokens));
    }
  });
  return nb::borrow(array.object());
}

// The schema and the format of the reply go into the options.
Prompt chat_prompt(const Lender& lender,
                   const std::vector<std::pair<std::string, std::string>>& turns,
                   const std::optional<std::string>& schema,
                   const std::optional<std::string>& effort, GenerationOptions& options) {
  const ReleasedGil released;
  std::vector<text::Message> messages(turns.size());
  for (size_t index = 0; index < turns.size(); ++index) {
    std::tie(messages[index].role, messages[index].content) = turns[index];
  }
  return llm::structure_chat(lender.model().prompter(), messages, {schema, effort}, options);
}

void structure_text(const Lender& lender, std::string_view schema, GenerationOptions& options) {
  const ReleasedGil released;
  llm::structure_text(lender.model().prompter(), schema, options);
}

Prompt text_prompt(const Lender& lender, std::string_view text) {
  const ReleasedGil released;
  return lender.model().prompter().raw(text);
}

std::vector<llm::TokenId> tokenize(const Lender& lender, std::string_view text, bool special) {
  const ReleasedGil released;
  const text::ByteRange all = {0, text.size()};
  return lender.model().tokenizer().encode(text, std::span(&all, special ? 0 : 1));
}

nb::bytes token_bytes(const Lender& lender, const std::vector<int64_t>& tokens) {
  std::string bytes;
  for (const int64_t token : tokens) {
    bytes += lender.model().token_bytes(token);
  }
  return nb::bytes(bytes.data(), bytes.size());
}

void define_values(nb::module_& module) {
  using Sampling = llm::SamplingOptions;
  nb::class_<Sampling>(module, "Sampling")
      .def_rw("temperature", &Sampling::temperature)
      .def_rw("top_k", &Sampling::top_k)
      .def_rw("top_p", &Sampling::top_p)
      .def_rw("min_p", &Sampling::min_p)
      .def_rw("repeat_penalty", &Sampling::repeat_penalty)
      .def_rw("presence_penalty", &Sampling::presence_penalty)
      .def_rw("frequency_penalty", &Sampling::frequency_penalty)
      .def_rw("seed", &Sampling::seed);
  nb::class_<GenerationOptions>(module, "GenerationOptions")
      .def_rw("sampling", &GenerationOptions::sampling)
      .def_rw("max_tokens", &GenerationOptions::max_tokens)
      .def_rw("logit_bias", &GenerationOptions::logit_bias)
      .def_rw("stop", &GenerationOptions::stop_strings);
  nb::class_<Prompt>(module, "Prompt").def(nb::init<std::vector<llm::TokenId>>());
  nb::class_<llm::Generation>(module, "Generation")
      .def_ro("text", &llm::Generation::text)
      .def_ro("reasoning", &llm::Generation::reasoning)
      .def_ro("tokens", &llm::Generation::tokens)
      .def_prop_ro("finish_reason",
                   [](const llm::Generation& answer) { return name_of(answer.finish_reason); });
}

}  // namespace

void define_language_models(nb::module_& module) {
  define_values(module);
  nb::class_<Lender>(module, "LanguageModel")
      .def_static("load", load, nb::arg("name"), nb::arg("threads"), nb::arg("context"),
                  nb::arg("weights_cache").none(), nb::arg("quant"), nb::arg("kv"),
                  nb::arg("draft"))
      .def_prop_ro("context", &Lender::context)
      .def_prop_ro("threads", [](const Lender& self) { return self.model().threads(); })
      .def_prop_ro("vocabulary",
                   [](const Lender& self) { return self.model().config().vocabulary; })
      .def_prop_ro("has_chat_template",
                   [](const Lender& self) { return self.model().prompter().has_chat_template(); })
      .def("options", [](const Lender& self) { return self.model().generation_options(); })
      .def("text_prompt", text_prompt)
      .def("chat_prompt", chat_prompt, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg())
      .def("structure_text", structure_text)
      .def("tokenize", tokenize)
      .def("token_bytes", token_bytes)
      .def("generate", generate)
      .def("logits", logits)
      .def("release_memory", &Lender::release_memory);
  nb::class_<Stream>(module, "Stream")
      .def(nb::init<Lender&, const Prompt&, const GenerationOptions&>(), nb::keep_alive<1, 2>())
      .def("next", &Stream::next)
      .def("close", &Stream::close)
      .def("result", &Stream::result);
}

}  // namespace idaten::python
