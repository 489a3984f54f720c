// /v1/models, with the fields of both dialects.
#include "apis/apis.h"
#include "apis/json_text.h"

namespace idaten::server {

void list_models(const ServedModel& served, Exchange& exchange) {
  const size_t context = served.context;
  // A file does not say when its model was released, and the APIs give the epoch for that.
  const JsonText model = object({{"id", served.name},
                                 {"object", "model"},
                                 {"created", 0},
                                 {"owned_by", "idaten"},
                                 {"max_model_len", context},
                                 {"type", "model"},
                                 {"display_name", served.name},
                                 {"created_at", "1970-01-01T00:00:00Z"},
                                 {"lifecycle", "active"},
                                 {"max_input_tokens", context},
                                 {"max_tokens", context}});
  const JsonText all = object({{"object", "list"},
                               {"data", list({model})},
                               {"has_more", false},
                               {"first_id", served.name},
                               {"last_id", served.name}});
  // As in a request's body, any name stands for the one model.
  const bool named = exchange.path().size() > std::string_view("/v1/models/").size();
  exchange.respond(200, "application/json", (named ? model : all).text());
}

}  // namespace idaten::server
