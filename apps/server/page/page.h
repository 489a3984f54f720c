// The files of the chat page, which are built into the program.
#pragma once

#include <string_view>

namespace idaten::server {

struct PageFile {
  std::string_view path;
  std::string_view content_type;
  std::string_view bytes;
};

// The Content-Security-Policy that the files are written for.
inline constexpr std::string_view page_policy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

// Null if the page has no file at that path. "/" is the page itself.
const PageFile* find_page_file(std::string_view path);

}  // namespace idaten::server
