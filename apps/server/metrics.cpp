#include "metrics.h"

#include "base/error.h"
#include "llm/scheduler.h"

namespace idaten::server {
namespace {

std::string heading(std::string_view name, std::string_view type, std::string_view help) {
  return formatted("# HELP idaten_{0} {2}\n# TYPE idaten_{0} {1}\n", name, type, help);
}

}  // namespace

void Metrics::Histogram::add(double seconds) {
  for (size_t index = 0; index < bounds.size(); ++index) {
    at_most_[index] += seconds <= bounds[index] ? 1 : 0;
  }
  ++count_;
  sum_ += seconds;
}

std::string Metrics::Histogram::text(std::string_view name, std::string_view help) const {
  std::string text = heading(name, "histogram", help);
  for (size_t index = 0; index < bounds.size(); ++index) {
    text += formatted("idaten_{}_bucket{{le=\"{}\"}} {}\n", name, bounds[index], at_most_[index]);
  }
  return text + formatted(
                    "idaten_{0}_bucket{{le=\"+Inf\"}} {1}\n"
                    "idaten_{0}_sum {2}\n"
                    "idaten_{0}_count {1}\n",
                    name, count_, sum_);
}

void Metrics::count(std::string_view route, int status, double seconds, const Record& record) {
  const std::lock_guard lock(mutex_);
  ++requests_[{route, status}];
  if (record.first_token_seconds) {
    first_token_.add(*record.first_token_seconds);
  }
  if (!record.finish_reason.empty()) {
    duration_.add(seconds);
  }
}

std::string Metrics::text(const llm::SchedulerStatistics& statistics) const {
  std::string text;
  const auto add = [&](std::string_view name, size_t value, std::string_view help) {
    text += heading(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += formatted("idaten_{} {}\n", name, value);
  };
  add("prompt_tokens_total", statistics.prompt_tokens, "Tokens of prompts, cached or not.");
  add("cached_tokens_total", statistics.cached_tokens, "Tokens of prompts that were cached.");
  add("generated_tokens_total", statistics.generated_tokens, "Tokens of answers.");
  add("passes_total", statistics.passes, "Passes through the model.");
  add("preemptions_total", statistics.preemptions, "Times that an answer gave up its KV pages.");
  add("evictions_total", statistics.evictions, "Cached pages and checkpoints that have made room.");
  add("answers_running", statistics.running, "Answers in the batch.");
  add("answers_waiting", statistics.waiting, "Answers in the queue.");
  const auto add_pages = [&](ir::PageKind kind, std::string_view name, std::string_view what) {
    const llm::PageStatistics& pages = statistics.pages[kind];
    add(formatted("{}_limit", name), pages.limit, formatted("{} that may be used.", what));
    add(formatted("{}_active", name), pages.active, formatted("{} that answers hold.", what));
    add(formatted("{}_cached", name), pages.cached,
        formatted("{} that are held for later prompts.", what));
  };
  add_pages(ir::PageKind::Full, "kv_pages", "KV pages");
  add_pages(ir::PageKind::Window, "window_pages", "KV pages of sliding windows");
  add_pages(ir::PageKind::Recurrent, "recurrent_states", "Recurrent states");

  const std::lock_guard lock(mutex_);
  text += heading("requests_total", "counter", "Requests that have ended.");
  for (const auto& [labels, count] : requests_) {
    text += formatted("idaten_requests_total{{route=\"{}\",status=\"{}\"}} {}\n", labels.first,
                      labels.second, count);
  }
  return text + first_token_.text("time_to_first_token_seconds", "From a request's first byte.") +
         duration_.text("request_duration_seconds", "Of the requests that generate.");
}

}  // namespace idaten::server
