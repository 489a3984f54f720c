// How a call's result or error reaches JavaScript.
#pragma once

#include <emscripten/val.h>

#include "api/c/boundary.h"
#include "idaten/idaten.hpp"

namespace idaten::js {

using emscripten::val;

// Gives {value}, or {status, message}. An exception that left the module would leave its stack
// pointer where it was thrown.
template <typename Action>
val attempt(const Action& action) {
  val outcome = val::object();
  const idt_status status = api::guard([&] {
    try {
      outcome.set("value", action());
    } catch (const idt::Error& error) {
      throw Error(static_cast<ErrorCode>(error.status() - IDT_INVALID_ARGUMENT), error.what());
    }
  });
  if (status != IDT_OK) {
    outcome.set("status", status);
    outcome.set("message", std::string(idt_last_error()));
  }
  return outcome;
}

}  // namespace idaten::js
