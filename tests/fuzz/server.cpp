// The targets that send bytes to the server's router, through a pair of sockets.
#include <sys/socket.h>

#include <array>
#include <future>

#include "apis/apis.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "fuzz/targets.h"
#include "routes.h"

namespace idaten::fuzz {
namespace {

struct GeneratorRouter {
  GeneratorRouter() { router.set_model(served); }

  const llm::ModelFile file{fixture("generator")};
  const llm::Prompter prompter{file};
  const llm::Model model{file, pool()};
  std::atomic<bool> cancel = false;
  llm::Session session{model, pool(), {.prefill_chunk = 64, .cancel = &cancel}};
  llm::Service service{session, prompter.tokenizer(), cancel, {.sequences = 4, .positions = 2048}};
  server::Backend backend = {"tiny", prompter, service};
  server::ServedModel served = {"tiny", service.context(), models::ModelKind::Generator, &backend};
  server::Router router{{{}, "127.0.0.1"}};
};

struct EmbedderRouter {
  explicit EmbedderRouter(std::string_view name) : file(fixture(name), {.kind = std::nullopt}) {
    router.set_model(served);
  }

  const llm::ModelFile file;
  const llm::EmbeddingModel model{file, 0, pool()};
  llm::Embedder embedder{model, pool(), {}};
  llm::EmbeddingQueue queue{embedder};
  server::EmbeddingBackend backend = {"tiny", model, queue};
  server::ServedModel served = {"tiny", model.most_tokens, model.config.kind(), nullptr, &backend};
  server::Router router{{{}, "127.0.0.1"}};
};

server::Router& router_for(std::string_view path) {
  static GeneratorRouter generator;
  static EmbedderRouter embedder("embedder");
  static EmbedderRouter reranker("reranker");
  return path == "embeddings" ? embedder.router
         : path == "rerank"   ? reranker.router
                              : generator.router;
}

// The client leaves after its patience, which cancels an answer.
void converse(server::Router& router, std::string_view bytes, double patience) {
  std::array<int, 2> ends = {};
  expect(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0, "sockets are made");
  const server::Socket client(ends[0]);
  std::future<void> serving = std::async(std::launch::async, [&] {
    server::Commons commons;
    server::Connection connection(server::Socket(ends[1]), commons);
    for (bool is_open = true; is_open && connection.wait_for_request();) {
      server::HttpExchange exchange(connection);
      router.handle(exchange);
      expect(exchange.status() != 500, "no request is the server's fault");
      is_open = exchange.finish();
    }
  });
  client.write(bytes, steady_seconds() + 1);
  std::array<char, 4096> response = {};
  for (const double deadline = steady_seconds() + patience;
       client.read(response, deadline).value_or(0) != 0;) {
  }
  client.finish_writing();
  while (client.read(response, steady_seconds() + 60).value_or(0) != 0) {
  }
  serving.get();
}

}  // namespace

void http(std::string_view input) {
  converse(router_for(""), input, 0);
}

// A path below /v1, and a body.
void requests(std::string_view input) {
  const std::vector<std::string_view> parts = parts_of(input, 2);
  converse(router_for(parts[0]),
           formatted("POST /v1/{} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n"
                     "Content-Length: {}\r\n\r\n{}",
                     parts[0], parts[1].size(), parts[1]),
           0.1);
}

}  // namespace idaten::fuzz
