// A rule that matches any bytes, and so leaves the rest of an answer free.
#pragma once

#include "text/grammar/rule.h"

namespace idaten::text::grammar {

inline Rule free_text() {
  return [](Network& network, NodeId from) {
    const NodeId loop = network.then(from, Step::Skip);
    network.add(loop, {Step::Bytes, loop, 0, 255});
    network.set_plain_limit(loop, unbounded);
    return loop;
  };
}

}  // namespace idaten::text::grammar
