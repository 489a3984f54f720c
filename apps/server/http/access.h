// Who may call the server: by the name that they reach it under, their page's origin and their key.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "http/exchange.h"

namespace idaten::server {

struct AccessOptions {
  std::optional<std::string> api_key;
  bool without_key = false;  // Allows listening beyond loopback all the same.
  std::vector<std::string> hosts;
  std::vector<std::string> origins;
};

class AccessPolicy {
 public:
  // Throws if an option is malformed, or if other machines could call without a key by accident.
  AccessPolicy(const AccessOptions& options, const std::string& listening_host);

  // These throw HttpError. An allowed origin gets the header that lets it read the response.
  void check_site(Exchange& exchange) const;
  void check_key(Exchange& exchange) const;

 private:
  bool is_own_name(const std::string& host) const;

  bool is_loopback_;
  std::optional<std::string> key_;
  std::vector<std::string> hosts_;
  std::vector<std::string> origins_;
};

}  // namespace idaten::server
