// How a front end says what is wrong with a node, and what it cannot run.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>

namespace idaten::frontends {

// Throw InvalidFile, saying what the operator needs, and Unsupported, saying what it cannot do.
void require(bool condition, std::string_view need);
void refuse_if(bool condition, std::string_view feature);

// Collects all that a model has and Idaten lacks, so that one error names it all.
class Refusals {
 public:
  void note(const std::string& what, std::string_view node) { nodes_[what].emplace(node); }
  // Throws Unsupported if anything has been noted.
  void report() const;

 private:
  std::map<std::string, std::set<std::string>> nodes_;
};

}  // namespace idaten::frontends
