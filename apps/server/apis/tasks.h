// Turns a request into tasks for the service, or refuses its prompts.
#pragma once

#include <vector>

#include "apis/request.h"

namespace idaten::server {

struct Tasks {
  std::vector<llm::Task> tasks;  // The choices of the first prompt, then those of the next.
  text::ReplyFormat format;
};

Tasks make_tasks(const Backend& backend, const Request& request, Dialect dialect);

}  // namespace idaten::server
