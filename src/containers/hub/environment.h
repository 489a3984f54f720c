// The settings that Hugging Face's own tools take from the environment.
#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace idaten::containers::hub {

struct Environment {
  std::filesystem::path cache;
  std::string endpoint;  // Without a final slash.
  std::string token;
  std::string certificates;  // A file of trusted certificates, or empty for the system's.
  std::chrono::seconds stall_timeout{30};
  bool offline = false;
};

Environment read_environment();

}  // namespace idaten::containers::hub
