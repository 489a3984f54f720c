#include "text/grammar/formats.h"

#include <map>

#include "base/error.h"

namespace idaten::text::grammar {
namespace {

std::string date_pattern() {
  const std::string year = R"(([1-9]\d{3}|0[1-9]\d\d|00[1-9]\d|000[1-9]))";
  const std::string day =
      R"(((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31))";
  const std::string fourth = "(0[48]|[2468][048]|[13579][26])";
  return formatted(R"(({0}-{1}|(\d\d{2}|{2}00)-02-29))", year, day, fourth);
}

// Eight groups, or fewer around a "::".
std::string ipv6_pattern() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  std::string pattern = formatted("({0}:){{7}}{0}|({0}:){{7}}:", group);
  for (int before = 0; before < 7; ++before) {
    pattern += formatted("|{1}:({0}(:{0}){{0,{2}}})?", group,
                         before == 0 ? ":" : formatted("({}:){{{}}}", group, before), 6 - before);
  }
  return pattern;
}

std::map<std::string_view, Format> make_formats() {
  const auto whole = [](const std::string& pattern) { return Format{"^(" + pattern + ")$"}; };
  const std::string date = date_pattern();
  const std::string minute = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = minute + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + minute + ")";
  const std::string duration =
      formatted("P({0}W|({0}Y({0}M({0}D)?)?|{0}M({0}D)?|{0}D)({1})?|{1})", R"(\d{1,9})",
                formatted("T({0}H({0}M({0}S)?)?|{0}M({0}S)?|{0}S)", R"(\d{1,9})"));
  const std::string octet = R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))";
  const auto uuid = [&](std::string_view version, std::string_view variant) {
    return whole(formatted("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]",
                           version, variant));
  };
  const std::string label = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?";
  const std::string domain = R"(([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*\.)+[a-zA-Z]{2,24})";
  const std::string path = R"(([\w.~!$&'()*+,;=:@-]|%[0-9a-fA-F]{2}))";
  const std::string query = formatted(R"((\?({0}|[/?])*)?(#({0}|[/?])*)?)", path);
  const std::string uri = formatted(
      R"([a-z][a-z0-9+.-]{{0,30}}:(//[\w.-]+(:\d{{1,5}})?(/{0}*)*|(///)?{0}+(/{0}*)*){1})", path,
      query);
  const Format base64 = whole("([a-zA-Z0-9+/]{4})*([a-zA-Z0-9+/]{2}(==|[a-zA-Z0-9+/]=))?");
  return {
      {"date", whole(date)},
      {"time", whole(time)},
      {"date-time", whole(date + "T" + time)},
      {"duration", whole(duration)},
      {"email", whole(R"([\w%+-]+(\.[\w%+-]+)*@)" + domain)},
      {"hostname", {whole(label + "(\\." + label + ")*").pattern, 253}},
      {"ipv4", whole(octet + "(\\." + octet + "){3}")},
      {"ipv6", whole(ipv6_pattern())},
      {"uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]")},
      {"uuid4", uuid("4", "[89abAB]")},
      {"uri", whole(uri)},
      {"url", whole(uri)},
      {"uri-reference", whole(formatted(R"({0}|[\w.~-]*(/{1}+)*/?{2})", uri, path, query))},
      {"json-pointer", whole("(/([^/~]|~[01])*)*")},
      {"byte", base64},
      {"base64", base64},
      {"binary", {}},
      {"password", {}},
      {"path", {}},
  };
}

}  // namespace

std::optional<Format> find_format(std::string_view name) {
  static const std::map<std::string_view, Format> formats = make_formats();
  const auto format = formats.find(name);
  return format == formats.end() ? std::nullopt : std::optional(format->second);
}

}  // namespace idaten::text::grammar
