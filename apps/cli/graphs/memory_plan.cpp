#include "graphs/memory_plan.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "base/error.h"
#include "containers/checks.h"
#include "runtime/operator_names.h"
#include "terminal.h"
#include "text/unicode.h"

namespace idaten::cli {
namespace {

using runtime::Lifetime;
using runtime::MemoryReport;

// Any bytes, as text that XML allows and reads no markup in.
std::string escape(std::string_view bytes) {
  const std::string line = containers::printable(bytes);
  std::string escaped;
  for (std::string_view rest = line; !rest.empty();) {
    const text::Character character = text::first_character(rest);
    const char32_t code =
        character.code == 0xFFFE || character.code == 0xFFFF ? 0xFFFD : character.code;
    const bool is_plain = code < 0x80 && code != '<' && code != '>' && code != '&';
    escaped += is_plain ? std::string(1, static_cast<char>(code))
                        : formatted("&#{};", static_cast<uint32_t>(code));
    rest.remove_prefix(character.size);
  }
  return escaped;
}

class Drawing {
 public:
  Drawing(size_t steps, size_t bytes)
      : steps_(std::max<size_t>(steps, 1)), bytes_(std::max<size_t>(bytes, 1)) {
    add(R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
        R"(font-family="sans-serif" font-size="12">)",
        right + 30, bottom + 50);
    add(R"(<rect width="100%" height="100%" fill="white"/>)");
  }

  void add_heading(std::string_view title, std::string_view subtitle) {
    add(R"(<text x="{}" y="26" font-size="16" font-weight="bold">{}</text>)", left, escape(title));
    add(R"(<text x="{}" y="46">{}</text>)", left, escape(subtitle));
  }

  void add_axes() {
    constexpr size_t most_ticks = 8;
    for (size_t bytes = 0; bytes <= bytes_; bytes += std::bit_ceil(divide_up(bytes_, most_ticks))) {
      add(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", left - 4, y(bytes), right);
      add(R"(<text x="{}" y="{:.1f}" text-anchor="end">{}</text>)", left - 8, y(bytes) + 4,
          format_bytes(bytes));
    }
    for (size_t step = 0; step <= steps_; step += std::bit_ceil(divide_up(steps_, most_ticks))) {
      add(R"(<path d="M{:.1f} {}v4" stroke="#888"/>)", x(step), bottom);
      add(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x(step), bottom + 18, step);
    }
    add(R"(<text x="{}" y="{}" text-anchor="middle">step</text>)", (left + right) / 2, bottom + 38);
  }

  // `origin` is the segment's first step.
  void add_buffer(size_t origin, const Lifetime& buffer, size_t offset, std::string_view writer) {
    constexpr std::array colours = {"#8ab6dd", "#f3b678", "#93cf9b", "#e39a9b", "#bba7d8"};
    const size_t first = origin + buffer.first_step;
    const size_t last = origin + buffer.last_step;
    add(R"(<rect class="buffer" x="{:.2f}" y="{:.2f}" width="{:.2f}" height="{:.2f}" fill="{}" )"
        R"(stroke="#555" stroke-width="0.3"><title>{}, steps {} to {}{}{}</title></rect>)",
        x(first), y(offset + buffer.bytes), x(last + 1) - x(first),
        y(offset) - y(offset + buffer.bytes), colours[buffers_++ % colours.size()],
        format_bytes(buffer.bytes), first, last, writer.empty() ? "" : ": ", escape(writer));
  }

  void add_live_line(size_t origin, std::span<const size_t> live) {
    std::string path;
    for (size_t step = 0; step < live.size(); ++step) {
      path += formatted("V{:.1f}H{:.1f}", y(live[step]), x(origin + step + 1));
    }
    add(R"(<path d="M{:.1f} {}{}" fill="none" stroke="black" pointer-events="none"/>)", x(origin),
        bottom, path);
  }

  void add_cut(size_t step) {
    add(R"(<path d="M{:.1f} {}V{}" stroke="#888" stroke-dasharray="4"/>)", x(step), top, bottom);
  }

  std::string finish() const { return svg_ + "</svg>\n"; }

 private:
  static constexpr int left = 90;
  static constexpr int right = 1170;
  static constexpr int top = 66;
  static constexpr int bottom = 590;

  template <typename... Args>
  void add(fmt::format_string<Args...> element, Args&&... args) {
    svg_ += formatted(element, std::forward<Args>(args)...) + "\n";
  }

  double x(size_t step) const { return left + static_cast<double>(step) / steps_ * (right - left); }
  double y(size_t bytes) const {
    return bottom - static_cast<double>(bytes) / bytes_ * (bottom - top);
  }

  size_t steps_;
  size_t bytes_;
  size_t buffers_ = 0;
  std::string svg_;
};

std::string describe_step(std::span<const runtime::StepReport> steps, size_t index) {
  const ir::Node* node = index < steps.size() ? steps[index].node : nullptr;
  return node != nullptr ? formatted("{} {}", runtime::operator_name(*node), node->name) : "";
}

}  // namespace

size_t largest_live_set(std::span<const MemoryReport> segments) {
  size_t largest = 0;
  for (const MemoryReport& segment : segments) {
    for (const size_t bytes : runtime::live_bytes(segment.buffers)) {
      largest = std::max(largest, bytes);
    }
  }
  return largest;
}

std::string draw_memory_plan(std::string_view title, std::span<const MemoryReport> segments,
                             std::span<const runtime::StepReport> steps) {
  size_t step_count = 0;
  size_t arena_bytes = 0;
  for (const MemoryReport& segment : segments) {
    step_count += runtime::live_bytes(segment.buffers).size();
    arena_bytes = std::max(arena_bytes, segment.plan.bytes);
  }
  Drawing drawing(step_count, arena_bytes);
  drawing.add_heading(
      title, formatted("Workspace {}, largest live set {}. Each rectangle is a "
                       "buffer, and the line is the sum of those in use.",
                       format_bytes(arena_bytes), format_bytes(largest_live_set(segments))));
  drawing.add_axes();
  size_t origin = 0;
  for (const MemoryReport& segment : segments) {
    // Only the first segment's step numbers are indices into the steps of the whole run.
    const auto own_steps = &segment == segments.data() ? steps : steps.first(0);
    for (size_t index = 0; index < segment.buffers.size(); ++index) {
      const Lifetime& buffer = segment.buffers[index];
      drawing.add_buffer(origin, buffer, segment.plan.offsets[index],
                         describe_step(own_steps, buffer.first_step));
    }
    const std::vector<size_t> live = runtime::live_bytes(segment.buffers);
    drawing.add_live_line(origin, live);
    if (origin != 0) {
      drawing.add_cut(origin);
    }
    origin += live.size();
  }
  return drawing.finish();
}

}  // namespace idaten::cli
