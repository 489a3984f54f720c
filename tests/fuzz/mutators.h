// Changes to an input that keep its framing, which changes to single bytes would mostly break.
#pragma once

#include <random>
#include <string>
#include <string_view>

namespace idaten::fuzz {

class Dice {
 public:
  explicit Dice(unsigned seed) : random_(seed) {}

  size_t below(size_t bound) { return random_() % bound; }
  bool one_in(size_t count) { return below(count) == 0; }

 private:
  std::minstd_rand random_;
};

using Mutator = std::string (*)(std::string_view input, Dice& dice);

// libFuzzer's own.
std::string mutate_bytes(std::string_view input, Dice& dice);
// One value in one of the input's parts.
std::string mutate_json_parts(std::string_view input, Dice& dice);
// One field. It knows no schema, and takes whatever parses for a message.
std::string mutate_protobuf(std::string_view input, Dice& dice);

}  // namespace idaten::fuzz
