// Checks of what a call of the C interface returns.
#pragma once

#include <gtest/gtest.h>

#include <string_view>

#include "idaten/idaten.h"

namespace idaten::testing {

inline ::testing::AssertionResult refused(idt_status status, std::string_view words,
                                          idt_status expected = IDT_INVALID_ARGUMENT) {
  if (status == expected && std::string_view(idt_last_error()).find(words) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "status " << status << ": " << idt_last_error();
}

}  // namespace idaten::testing
