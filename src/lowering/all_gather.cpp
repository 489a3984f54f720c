#include "lowering/all_gather.h"

#include <algorithm>
#include <climits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "lowering/cache_line.h"
#include "lowering/elementwise/family.h"
#include "lowering/exchange.h"

namespace idaten::lowering {
namespace {

using ir::AllGather;

// A part's place in the buffer that travels. It has room for all of the part, but of experts' slots
// only those that the rank has computed are there, one after another.
struct Parcel {
  const AllGather::Part* part;
  ir::ValueId result;
  size_t start = 0;
  size_t room = 0;
  Tensor own;
  Tensor choices;
  size_t width = 0;

  size_t slots() const { return room / width; }
  bool has(size_t slot) const {
    const size_t expert = choices.data<uint32_t>()[slot];
    return expert >= part->first_expert && expert < part->end_expert;
  }
  size_t floats_before(size_t end_slot) const {
    size_t count = 0;
    for (size_t slot = 0; slot < end_slot; ++slot) {
      count += has(slot) ? width : 0;
    }
    return count;
  }
  size_t floats() const { return part->is_of_experts() ? floats_before(slots()) : room; }
};

// By rank, with experts' slots last so that the room that they leave need not travel.
std::vector<Parcel> lay_out(const AllGather& op, const ir::Node& node, Emission& steps) {
  std::vector<Parcel> parcels;
  size_t own_input = op.parts.size();
  for (size_t index = 0; index < op.parts.size(); ++index) {
    Parcel& parcel = parcels.emplace_back(Parcel{&op.parts[index], node.outputs[index]});
    parcel.room = steps.shape(parcel.result).elements();
    parcel.width = steps.shape(parcel.result).back();
    if (parcel.part->rank == op.rank) {
      parcel.own = published(steps, node.inputs[own_input++]);
    }
    if (parcel.part->is_of_experts()) {
      parcel.choices = published(steps, node.inputs[index]);
    }
  }
  std::ranges::stable_sort(parcels, {}, [](const Parcel& parcel) {
    return std::pair(parcel.part->rank, parcel.part->is_of_experts());
  });
  size_t end = 0;
  for (Parcel& parcel : parcels) {
    parcel.start = round_up(end, line_floats);
    end = checked_add(parcel.start, parcel.room);
  }
  if (end > INT_MAX) {
    fail(ErrorCode::InvalidArgument,
         "a pass would send over 8 GiB between ranks at once; use a smaller prefill chunk");
  }
  return parcels;
}

// Between a tensor of all slots and the parcel, in either direction.
void emit_slots(Emission& steps, const Parcel& parcel, const Tensor& all, const Tensor& packed,
                bool packs) {
  const auto body = [=](size_t first, size_t count) {
    float* next = packed.data() + parcel.floats_before(first);
    for (size_t slot = first; slot < first + count; ++slot) {
      if (parcel.has(slot)) {
        float* spread = all.data() + slot * parcel.width;
        std::copy_n(packs ? spread : next, parcel.width, packs ? next : spread);
        next += parcel.width;
      }
    }
  };
  // Each task counts the slots before its own, so there are no more tasks than workers.
  steps.add_by_rows({"slots for ranks"}, std::array{all, packed, parcel.choices}, parcel.slots(),
                    parcel.width, body,
                    std::max<size_t>(divide_up(parcel.slots(), steps.workers()), 1));
}

void emit_collective(Emission& steps, const AllGather& op, const std::vector<Parcel>& parcels,
                     const Tensor& buffer, platform::Ranks& ranks) {
  const auto regions = std::make_shared<platform::Ranks::Regions>(
      platform::Ranks::Regions{std::vector<int>(ranks.count()), std::vector<int>(ranks.count())});
  std::vector<Tensor> used = {buffer};
  for (size_t index = parcels.size(); index-- > 0;) {
    regions->starts[parcels[index].part->rank] = static_cast<int>(parcels[index].start);
    used.push_back(parcels[index].choices);
  }
  const auto body = [=, &op, &ranks](size_t /*task*/, std::byte* /*scratch*/) {
    for (const Parcel& parcel : parcels) {
      regions->counts[parcel.part->rank] =
          static_cast<int>(parcel.start + parcel.floats()) - regions->starts[parcel.part->rank];
    }
    op.is_for_first_rank ? ranks.gather(buffer.data(), *regions)
                         : ranks.all_gather(buffer.data(), *regions);
  };
  steps.add({"exchange between ranks"}, used, 1, 0, body);
}

}  // namespace

Emitter lower(const AllGather& op, const ir::Node& node, Compilation& compilation) {
  return [&op, &node, ranks = compilation.ranks](Emission& steps) {
    const std::vector<Parcel> parcels = lay_out(op, node, steps);
    steps.meet();
    steps.move_to(0);
    const Tensor buffer =
        steps.temporary((parcels.back().start + parcels.back().room) * sizeof(float));
    const auto view_of = [&](const Parcel& parcel) {
      return Tensor{buffer.slot, static_cast<ptrdiff_t>(parcel.start * sizeof(float)),
                    ir::dense_strides(steps.shape(parcel.result))};
    };
    for (const Parcel& parcel : parcels) {
      if (parcel.part->rank != op.rank || parcel.room == 0) {
        continue;
      }
      if (parcel.part->is_of_experts()) {
        emit_slots(steps, parcel, parcel.own, view_of(parcel), true);
      } else {
        emit_copy(steps, steps.type(parcel.result), parcel.own, view_of(parcel));
      }
    }
    emit_collective(steps, op, parcels, buffer, *ranks);
    for (const Parcel& parcel : parcels) {
      if (!parcel.part->is_of_experts()) {
        steps.place(parcel.result, view_of(parcel));
      } else if (parcel.part->rank == op.rank) {
        steps.place(parcel.result, parcel.own);
      } else {
        emit_slots(steps, parcel, steps.dense_output(parcel.result), view_of(parcel), false);
      }
    }
  };
}

}  // namespace idaten::lowering
