// What the server has done, in Prometheus's text format.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "http/exchange.h"

namespace idaten::llm {
struct SchedulerStatistics;
}

namespace idaten::server {

// Any thread may call it.
class Metrics {
 public:
  // `route` comes from a fixed list, never from a client.
  void count(std::string_view route, int status, double seconds, const Record& record);
  std::string text(const llm::SchedulerStatistics& statistics) const;

 private:
  class Histogram {
   public:
    void add(double seconds);
    std::string text(std::string_view name, std::string_view help) const;

   private:
    static constexpr std::array<double, 15> bounds = {0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1,  2.5,
                                                      5,    10,    25,   50,  100,  250, 500};

    std::array<size_t, bounds.size()> at_most_{};
    size_t count_ = 0;
    double sum_ = 0;
  };

  mutable std::mutex mutex_;
  std::map<std::pair<std::string_view, int>, size_t> requests_;
  Histogram first_token_;
  Histogram duration_;
};

}  // namespace idaten::server
