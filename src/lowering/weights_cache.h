// Packed weights that several programs share, in memory or through a file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

#include "lowering/packing.h"

namespace idaten::lowering {

// Weights are freed with the last program that uses them, which may outlive the cache. Safe to use
// from several threads.
class WeightsCache {
 public:
  // Each weight is matched by its packed bytes, so it does not matter where a program read it.
  WeightsCache();
  // A program's weights are matched as a whole, by where they came from. The file is made when the
  // first program is compiled. Throws InvalidFile if `path` is a file of another kind.
  explicit WeightsCache(std::filesystem::path path);
  ~WeightsCache();
  WeightsCache(const WeightsCache&) = delete;
  WeightsCache& operator=(const WeightsCache&) = delete;

  // Of the weights that are in use.
  size_t bytes() const;

  // Gives each reservation its packed weights, and returns the memory that holds them. `graphs` are
  // those whose constants they are.
  Blocks provide(Reservations reservations, std::span<const ir::Graph* const> graphs,
                 const PackingContext& context);
  // Swaps a large literal for an equal one that is in use already.
  void share(std::shared_ptr<const ir::Literal>& literal);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace idaten::lowering
