#include "lowering/weights_index.h"

#include <algorithm>
#include <string>
#include <type_traits>

#include "base/digest.h"
#include "base/error.h"
#include "base/partial_file.h"
#include "lowering/cache_line.h"

namespace idaten::lowering {
namespace {

// At both ends, so that a cache with either one damaged is still known to be a cache.
constexpr std::string_view mark = "Idaten weights\r\n";
constexpr uint64_t format_version = 1;
// A damaged count must not claim all memory.
constexpr uint64_t max_records = 1 << 20;

// In the writer's byte order: a cache is for one machine.
struct Header {
  uint64_t version = format_version;
  uint64_t file_bytes = 0;
  int64_t date = 0;  // In seconds from 1970.
  uint64_t records = 0;
  uint64_t digest = 0;  // Of the other fields and the records.

  uint64_t digest_with(std::span<const BlockRecord> list) const {
    return Digest().add(version).add(file_bytes).add(date).add(std::as_bytes(list)).value();
  }
  FileTime modified() const { return FileTime(std::chrono::seconds(date)); }
};

static_assert(std::has_unique_object_representations_v<Header> &&
              std::has_unique_object_representations_v<BlockRecord>);

constexpr uint64_t records_offset = mark.size() + sizeof(Header);

// An empty file counts as a cache that was cut short.
bool has_mark(const File& file, bool at_end) {
  std::string text(static_cast<size_t>(std::min<uint64_t>(mark.size(), file.size())), '\0');
  file.read(at_end ? file.size() - text.size() : 0, std::as_writable_bytes(std::span(text)));
  return mark.starts_with(text);
}

// A large block starts on a huge page, so that the page cache can hold it in those.
uint64_t place_after(uint64_t end, uint64_t bytes) {
  const uint64_t unit = bytes >= 8 * platform::huge_page ? platform::huge_page : cache_line;
  return (end + unit - 1) / unit * unit;
}

// Any later write then changes the date, even where the clock counts pairs of seconds.
int64_t recent_past() {
  const auto now = std::chrono::floor<std::chrono::seconds>(std::chrono::system_clock::now());
  return now.time_since_epoch().count() / 2 * 2 - 2;
}

}  // namespace

WeightsIndex read_weights_index(const File& file) {
  const bool starts_well = has_mark(file, false);
  const bool ends_well = has_mark(file, true);
  if (!starts_well && !ends_well) {
    fail(ErrorCode::InvalidFile,
         "{}: this is not a weights cache, and was left as it is; name a new file for the cache",
         file.path().string());
  }
  if (!starts_well || !ends_well || file.size() < records_offset) {
    return {};
  }
  Header header;
  file.read(mark.size(), std::as_writable_bytes(std::span(&header, 1)));
  if (header.version != format_version || header.file_bytes != file.size() ||
      header.records >
          std::min(max_records, (file.size() - records_offset) / sizeof(BlockRecord))) {
    return {};
  }
  std::vector<BlockRecord> records(static_cast<size_t>(header.records));
  file.read(records_offset, std::as_writable_bytes(std::span(records)));
  const auto lies_inside = [&](const BlockRecord& record) {
    return record.offset % cache_line == 0 && record.offset <= file.size() &&
           record.bytes <= file.size() - record.offset;
  };
  if (header.digest != header.digest_with(records) || !std::ranges::all_of(records, lies_inside)) {
    return {};
  }
  return {std::move(records), file.stamp().modified == header.modified()};
}

void write_weights_file(const std::filesystem::path& path, std::span<const BlockToWrite> blocks) {
  std::vector<BlockRecord> records;
  uint64_t end = records_offset + blocks.size() * sizeof(BlockRecord);
  for (const BlockToWrite& block : blocks) {
    BlockRecord& record = records.emplace_back(block.record);
    record.offset = place_after(end, record.bytes);
    end = record.offset + record.bytes;
  }
  Header header = {
      .file_bytes = end + mark.size(), .date = recent_past(), .records = blocks.size()};
  header.digest = header.digest_with(records);

  PartialFile file(path);
  file.keep_private();  // As the model may be.
  file.require_space(header.file_bytes);
  file.append(std::as_bytes(std::span(mark)));
  file.append(std::as_bytes(std::span(&header, 1)));
  file.append(std::as_bytes(std::span(records)));
  for (size_t index = 0; index < blocks.size(); ++index) {
    file.append(std::vector<std::byte>(static_cast<size_t>(records[index].offset - file.size())));
    file.append(blocks[index].bytes);
  }
  file.append(std::as_bytes(std::span(mark)));
  file.commit(header.modified());
}

}  // namespace idaten::lowering
