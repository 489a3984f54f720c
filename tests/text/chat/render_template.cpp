// Answers each line of JSON on standard input with the rendered prompt or the error, as JSON.

#include <nlohmann/json.hpp>

#include <iostream>
#include <string>

#include "base/error.h"
#include "text/chat/chat_template.h"

namespace {

using Json = nlohmann::ordered_json;

Json answer(const Json& request) {
  try {
    const idaten::text::ChatTemplate chat(request.at("template").get<std::string>(),
                                          request.at("bos_token"), request.at("eos_token"));
    const idaten::text::RenderedPrompt prompt =
        chat.render({&request.at("messages"), &request.at("tools"), &request.at("variables"),
                     request.at("add_generation_prompt")});
    Json literal = Json::array();
    for (const auto& [begin, end] : prompt.literal) {
      literal.push_back({begin, end});
    }
    return {{"text", prompt.text}, {"literal", literal}};
  } catch (const idaten::Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    std::cout << answer(Json::parse(line)).dump(-1, ' ', true, Json::error_handler_t::replace)
              << '\n'
              << std::flush;
  }
}
