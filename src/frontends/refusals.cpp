#include "frontends/refusals.h"

#include "base/error.h"

namespace idaten::frontends {

void require(bool condition, std::string_view need) {
  if (!condition) {
    fail(ErrorCode::InvalidFile, "it needs {}", need);
  }
}

void refuse_if(bool condition, std::string_view feature) {
  if (condition) {
    fail(ErrorCode::Unsupported, "{}", feature);
  }
}

void Refusals::report() const {
  std::string list;
  for (const auto& [what, names] : nodes_) {
    list += formatted("{}{} (", list.empty() ? "" : "; ", what);
    for (const std::string& name : names) {
      list += formatted("{}'{}'", &name == &*names.begin() ? "" : ", ", name);
    }
    list += ")";
  }
  if (!list.empty()) {
    fail(ErrorCode::Unsupported, "not supported: {}", list);
  }
}

}  // namespace idaten::frontends
