// The command line's grammar.
#pragma once

#include "commands.h"

namespace idaten::cli {

struct Invocation {
  // Null if help or an error has been printed instead, and the program is to end with `status`.
  Command command = nullptr;
  Options options;
  int status = 0;
};

Invocation parse_arguments(int argc, char** argv);

}  // namespace idaten::cli
