#include "page/page.h"

#include <algorithm>
#include <array>

namespace idaten::server {

const PageFile* find_page_file(std::string_view path) {
  static constexpr std::array files = {
#include "page_files.inc"
  };
  const auto* file = std::ranges::find(files, path, &PageFile::path);
  return file == files.end() ? nullptr : file;
}

}  // namespace idaten::server
