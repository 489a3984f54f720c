// Reads the options of TFLite's builtin operators.
#pragma once

#include <cstdint>

#include "frontends/tflite/table.h"
#include "frontends/tflite/view.h"

namespace idaten::frontends::tflite {

// `kind` numbers a member of the schema's union BuiltinOptions. An unknown one changes nothing.
void read_builtin_options(uint8_t kind, const Table& table, Options& to);

}  // namespace idaten::frontends::tflite
