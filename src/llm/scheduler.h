// Continuous batching: answers come and go between passes, and share one budget of KV pages.
#pragma once

#include "llm/answer.h"

namespace idaten::llm {

struct Task {
  Prompt prompt;
  GenerationOptions options;
};

// None changes a result.
struct SchedulerLimits {
  size_t sequences = 32;  // In one pass.
  size_t queue = 256;     // Answers that may wait beyond those.
  size_t positions = 0;   // Of the KV cache, cached prefixes included; 0 for what memory allows.
};

struct SchedulerStatistics {
  size_t running = 0;
  size_t waiting = 0;
  size_t page_limit = 0;
  size_t active_pages = 0;  // Held by answers.
  size_t cached_pages = 0;  // Held only for later prompts.
  // Totals.
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  // Of those.
  size_t generated_tokens = 0;
  size_t preemptions = 0;
  size_t passes = 0;
};

}  // namespace idaten::llm
