// The examples at the end of --help.
#pragma once

#include <string>
#include <string_view>

namespace idaten::cli {

// Of one command, or without a name the first of each.
std::string examples_of(std::string_view command = {});

}  // namespace idaten::cli
