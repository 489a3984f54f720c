// A matcher for the Error that a call throws.
#pragma once

#include <gmock/gmock.h>

#include <string>

#include "base/error.h"

namespace idaten::testing {

// EXPECT_THAT([&] { ... }, fails_with(ErrorCode::InvalidFile, "part of the message"));
inline auto fails_with(ErrorCode code, const std::string& fragment) {
  return ::testing::Throws<Error>(
      ::testing::AllOf(::testing::Property(&Error::code, code),
                       ::testing::Property(&Error::what, ::testing::HasSubstr(fragment))));
}

}  // namespace idaten::testing
