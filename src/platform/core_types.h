// The kinds of core in an Arm machine, which may mix big and little ones.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace idaten::platform {

struct CoreType {
  std::string_view name;  // Empty if the table does not have it.
  bool in_order = false;
};

// For a value of the register MIDR_EL1.
CoreType core_type(uint32_t midr);

// By CPU number, from the text of /proc/cpuinfo. Empty if that describes no Arm core.
std::vector<CoreType> parse_core_types(std::istream& cpuinfo);

// This machine's, such as "Cortex-A55, Cortex-A76".
std::string core_names();

// Of the core that runs the calling thread now. The thread may move at any moment, so the answer
// may choose between equivalent kernels and nothing more.
bool on_in_order_core();

// Fixes that answer for the calling thread, or without a value lets the core decide again.
void pretend_in_order_core(std::optional<bool> answer);

}  // namespace idaten::platform
