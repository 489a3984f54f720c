#include "apis/run.h"

#include <utility>

#include "apis/choice_builder.h"
#include "apis/tasks.h"

namespace idaten::server {
namespace {

// How long a token may wait to be sent, and a client's leaving may go unnoticed.
constexpr std::chrono::milliseconds patience(40);
// Far below the idle limits of proxies and clients.
constexpr double keep_alive_seconds = 2;

class Run {
 public:
  Run(Backend& backend, Exchange& exchange, const Request& request, ReplyWriter& writer)
      : exchange_(exchange), writer_(writer), streams_(request.stream) {
    const Tasks made = make_tasks(backend, request, writer.dialect());
    reply_ = {std::vector<Choice>(made.tasks.size()), request.choices};
    builders_.reserve(made.tasks.size());
    for (const llm::Task& task : made.tasks) {
      Choice& choice = reply_.choices[builders_.size()];
      choice.index = builders_.size();
      choice.prompt_tokens = task.prompt.tokens.size();
      builders_.emplace_back(choice, backend.prompter.tokenizer(), task, made.format,
                             streams_ ? &writer : nullptr);
    }
    job_ = backend.service.submit(made.tasks);
    if (!job_) {
      throw HttpError{429, "the server's queue is full; try again shortly", "",
                      "rate_limit_exceeded"};
    }
  }

  ~Run() {
    const Usage usage = reply_.usage();
    exchange_.record.prompt_tokens = usage.prompt_tokens;
    exchange_.record.cached_tokens = usage.cached_tokens;
    exchange_.record.generated_tokens = usage.generated_tokens;
    exchange_.record.finish_reason =
        failed_ ? "error"
                : name_of(job_->finished() ? reply_.choices.front().generation.finish_reason
                                           : llm::FinishReason::Cancelled);
  }

  void respond() {
    while (!job_->finished()) {
      if (!exchange_.connected()) {
        return;
      }
      advance();
    }
    exchange_.respond(200, "application/json", writer_.whole(reply_).text());
  }

  void stream() {
    exchange_.begin_events();
    try {
      while (!job_->finished()) {
        if (!flush()) {
          return;
        }
        advance();
      }
      writer_.end(reply_);
    } catch (const std::exception& error) {
      begin();
      writer_.fail({500, error.what()});
    }
    exchange_.send(writer_.take_events());
  }

 private:
  // Waking for each token would take a worker's core hundreds of times a second. So past the first
  // they are collected, and only a slow stream is woken for one.
  std::vector<llm::Progress> wait() {
    if (!exchange_.record.first_token_seconds) {
      return job_->wait(patience);
    }
    std::vector<llm::Progress> news = job_->wait(patience, true);
    return news.empty() && streams_ ? job_->wait(patience) : news;
  }

  void advance() {
    failed_ = true;
    for (llm::Progress& progress : wait()) {
      if (!exchange_.record.first_token_seconds && !progress.gained.tokens.empty()) {
        exchange_.record.first_token_seconds = exchange_.seconds();
      }
      reply_.choices[progress.index].generation.cached_tokens = progress.gained.cached_tokens;
      begin();
      builders_[progress.index].add(std::move(progress));
    }
    failed_ = false;
  }

  // The first event waits for progress, which tells how much of the prompt was cached.
  void begin() {
    if (streams_ && !std::exchange(begun_, true)) {
      writer_.begin(reply_);
    }
  }

  // False once the client is gone.
  bool flush() {
    std::string events = writer_.take_events();
    if (events.empty() && exchange_.seconds() - last_sent_ >= keep_alive_seconds) {
      begin();
      writer_.keep_alive();
      events = writer_.take_events();
    }
    if (!events.empty()) {
      last_sent_ = exchange_.seconds();
    }
    return exchange_.connected() && (events.empty() || exchange_.send(events));
  }

  Exchange& exchange_;
  ReplyWriter& writer_;
  bool streams_;
  Reply reply_;
  std::vector<ChoiceBuilder> builders_;
  std::unique_ptr<llm::Job> job_;
  bool begun_ = false;
  bool failed_ = false;
  double last_sent_ = 0;
};

}  // namespace

void run(Backend& backend, Exchange& exchange, const Request& request, ReplyWriter& writer) {
  Run running(backend, exchange, request, writer);
  if (request.stream) {
    running.stream();
  } else {
    running.respond();
  }
}

}  // namespace idaten::server
