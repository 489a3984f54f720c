// The settings that a host passes to a plug-in, as pairs of strings.
#pragma once

#include <string>
#include <string_view>

#include "common/partitioner.h"
#include "runtime/program.h"

namespace idaten::integrations {

struct Options {
  // Throws InvalidArgument for an unknown key or a bad value.
  void set(std::string_view key, std::string_view value);
  // Replaces the report file's content, if there is to be one.
  void save_report(std::string_view text) const;

  double least_work = default_least_work;
  runtime::Arithmetic arithmetic = runtime::Arithmetic::F32;
  bool slow_operators = false;  // Whether to take large nodes that have no kernel.
  std::string report_path;
};

}  // namespace idaten::integrations
