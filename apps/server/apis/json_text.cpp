#include "apis/json_text.h"

#include <cmath>
#include <utility>

#include "base/error.h"
#include "text/unicode.h"

namespace idaten::server {

JsonText::JsonText(double value) {
  if (std::isfinite(value)) {
    text_ = formatted("{}", value);
  }
}

JsonText::JsonText(std::string_view value) : text_("\"") {
  std::string repaired;
  text::append_repaired(value, repaired);
  for (const char byte : repaired) {
    if (byte == '"' || byte == '\\') {
      text_ += {'\\', byte};
    } else if (byte == '\n') {
      text_ += "\\n";
    } else if (static_cast<unsigned char>(byte) < ' ') {
      text_ += formatted("\\u{:04x}", static_cast<int>(byte));
    } else {
      text_ += byte;
    }
  }
  text_ += '"';
}

JsonText JsonText::verbatim(std::string text) {
  JsonText value;
  value.text_ = std::move(text);
  return value;
}

JsonText object(const Members& members) {
  std::string text = "{";
  for (const auto& [key, value] : members) {
    text.append(text.size() > 1 ? "," : "").append(JsonText(key).text());
    text.append(":").append(value.text());
  }
  return JsonText::verbatim(std::move(text) + '}');
}

JsonText list(const std::vector<JsonText>& items) {
  std::string text = "[";
  for (const JsonText& item : items) {
    text.append(text.size() > 1 ? "," : "").append(item.text());
  }
  return JsonText::verbatim(std::move(text) + ']');
}

JsonText or_null(std::string_view text) {
  return text.empty() ? JsonText() : JsonText(text);
}

}  // namespace idaten::server
