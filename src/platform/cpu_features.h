// What this CPU can execute.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace idaten::platform {

// The extensions that both the CPU and the operating system support, such as "avx2".
const std::vector<std::string_view>& cpu_features();

// The maker's name for the CPU; empty where it has none.
std::string cpu_name();

}  // namespace idaten::platform
