// Language models through the public headers.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <optional>
#include <thread>

#include "api/statuses.h"
#include "containers/gguf_writer.h"
#include "idaten/idaten.hpp"
#include "runtime/allocations.h"
#include "support/scratch_folder.h"
#include "support/toy_decoder.h"

namespace idaten::testing {
namespace {

class PublicModels : public ::testing::Test {
 protected:
  // Token i prints the character 32 + i, up to "~". The next is "<|end|>".
  PublicModels() {
    std::vector<std::string> tokens = {"Ġ"};
    for (char letter = '!'; letter <= '~'; ++letter) {
      tokens.emplace_back(1, letter);
    }
    tokens.emplace_back("<|end|>");
    std::vector<int32_t> kinds(tokens.size(), 1);
    kinds.back() = 3;
    models::Checkpoint toy = ToyDecoder().checkpoint();
    toy.metadata.set("tokenizer.ggml.model", std::string("gpt2"));
    toy.metadata.set("tokenizer.ggml.pre", std::string("qwen2"));
    toy.metadata.set("tokenizer.ggml.tokens", tokens);
    toy.metadata.set("tokenizer.ggml.token_type", kinds);
    toy.metadata.set("tokenizer.ggml.merges", std::vector<std::string>());
    toy.metadata.set("tokenizer.chat_template",
                     std::string("{% for m in messages %}{{ m.role }}:{{ m.content }}<|end|>"
                                 "{% endfor %}"));
    containers::write_gguf(path, toy, {});
    options.max_tokens = 30;
    options.temperature = 1000;
    options.seed = 5;
  }

  std::string answer(const idt::Model& model) const {
    return idt::Session(model).generate(idt::Prompt::text(model, "Once"), options).text;
  }

  const ScratchFolder folder;
  const std::string path = (folder.path() / "toy.gguf").string();
  idt_generation_options options = idt_default_generation_options();
};

TEST_F(PublicModels, TokenizeTextAndChats) {
  const idt::Model model(path);
  EXPECT_EQ(model.info().vocabulary, ToyDecoder::vocabulary);
  EXPECT_EQ(model.info().context, ToyDecoder::context);
  EXPECT_TRUE(model.info().has_chat_template);
  EXPECT_EQ(idt::Prompt::text(model, "A b<|end|>").tokens(), (std::vector{33, 0, 66, 95}));
  std::string printed;
  for (const idt_token token : idt::Prompt::chat(model, {{"user", "a<|end|>"}}).tokens()) {
    const char* text = nullptr;
    size_t length = 0;
    idt::check(idt_model_token_text(model.get(), token, &text, &length));
    printed.append(length == 0 ? "#" : std::string_view(text, length));
  }
  EXPECT_EQ(printed, "user:a<|end|>#");
}

TEST_F(PublicModels, GreedyTokensHaveTheLargestLogits) {
  const idt::Model model(path);
  std::vector<idt_token> tokens = {5, 9, 40};
  options.temperature = 0;
  options.max_tokens = 6;
  idt::Session session(model);
  const idt_answer& result = session.generate(idt::Prompt(tokens), options);
  EXPECT_EQ(result.finish_reason, IDT_FINISH_LENGTH);
  ASSERT_EQ(result.token_count, 6);
  for (const idt_token token : std::span(result.tokens, result.token_count)) {
    const std::vector<float> logits = session.logits(idt::Prompt(tokens));
    EXPECT_EQ(token, std::ranges::max_element(logits) - logits.begin());
    tokens.push_back(token);
  }
}

TEST_F(PublicModels, StreamTheAnswerUntilToldToStop) {
  const idt::Model model(path);
  const idt::Prompt prompt = idt::Prompt::text(model, "Once");
  const std::string whole = answer(model);
  ASSERT_GT(whole.size(), 20);
  idt::Session session(model);
  std::string streamed;
  session.generate(prompt, options, [&](std::string_view text) { streamed += text; });
  EXPECT_EQ(streamed, whole);
  EXPECT_THROW(session.generate(prompt, options, [](std::string_view) { throw std::bad_cast(); }),
               std::bad_cast);

  idt_generation_options early = options;
  early.on_text = [](void*, const char*, size_t) { return false; };
  EXPECT_EQ(session.generate(prompt, early).finish_reason, IDT_FINISH_CANCELLED);
  early.on_text = [](void*, const char*, size_t) -> bool { throw 1; };
  EXPECT_TRUE(refused(idt_session_generate(session.get(), prompt.get(), &early, nullptr),
                      "callback threw", IDT_INTERNAL_ERROR));

  const std::string stop = whole.substr(10, 4);
  const char* const stops[] = {stop.c_str()};
  options.stop_strings = stops;
  options.stop_string_count = 1;
  const idt_answer& stopped = session.generate(prompt, options);
  EXPECT_EQ(stopped.text, whole.substr(0, whole.find(stop)));
  EXPECT_EQ(stopped.finish_reason, IDT_FINISH_STOP);
}

TEST_F(PublicModels, FollowAJsonSchema) {
  const idt::Model model(path);
  idt::Session session(model);
  options.json_schema = R"({"type": "string", "pattern": "^a[b-y]{3}z$"})";
  options.max_tokens = 40;
  for (const idt::Prompt& prompt :
       {idt::Prompt::text(model, "Once"), idt::Prompt::chat(model, {{"user", "Hi"}})}) {
    const idt_answer& result = session.generate(prompt, options);
    EXPECT_THAT(result.text, ::testing::MatchesRegex("\"a...z\""));
    EXPECT_EQ(result.finish_reason, IDT_FINISH_END);
  }
  options.json_schema = R"({"uniqueItems": true})";
  EXPECT_TRUE(
      refused(idt_session_generate(session.get(), idt::Prompt({1}).get(), &options, nullptr),
              "uniqueItems"));
}

TEST_F(PublicModels, O2ASessionOutlivesItsModelPoolAndCache) {
  std::optional<idt::Session> session;
  std::optional<idt::Prompt> prompt;
  for (const char* start : {"packs", "maps"}) {
    {
      const idt::Pool pool({sizeof(idt_pool_options), 2, 2});
      const idt::WeightsCache cache(path + ".cache");
      const idt_model_options settings = {sizeof settings, pool.get(), cache.get()};
      const idt::Model model(path, &settings);
      session.emplace(model);
      prompt.emplace(idt::Prompt::text(model, "Once"));
    }
    EXPECT_EQ(session->generate(*prompt, options).text, answer(idt::Model(path))) << start;
  }
}

TEST_F(PublicModels, T1AModelAndAPromptServeManyThreads) {
  const idt::Model model(path);
  const idt::Prompt prompt = idt::Prompt::text(model, "Once");
  const std::string expected = answer(model);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      EXPECT_EQ(idt::Session(model).generate(prompt, options).text, expected);
      EXPECT_EQ(answer(model), expected);
    });
  }
}

TEST_F(PublicModels, T2T3ASessionIsBusyInItsCallbackButCanBeCancelled) {
  const idt::Model model(path);
  const idt::Prompt prompt = idt::Prompt::text(model, "Once");
  idt::Session session(model);
  const idt_answer& cut = session.generate(prompt, options, [&](std::string_view) {
    EXPECT_EQ(idt_session_generate(session.get(), prompt.get(), nullptr, nullptr), IDT_BUSY);
    std::thread([&] { session.set_cancelled(true); }).join();
  });
  EXPECT_EQ(cut.finish_reason, IDT_FINISH_CANCELLED);
  EXPECT_LT(cut.token_count, 30);
  const float* logits = nullptr;
  size_t count = 0;
  EXPECT_EQ(idt_session_logits(session.get(), prompt.get(), &logits, &count), IDT_CANCELLED);
  session.set_cancelled(false);
  EXPECT_EQ(session.generate(prompt, options).text, answer(model));
}

TEST_F(PublicModels, BadCallsLeaveASessionUsable) {
  const idt::Model model(path);
  idt::Session session(model, 40);
  const auto generate = [&](const std::vector<idt_token>& tokens, idt_generation_options given) {
    return idt_session_generate(session.get(), idt::Prompt(tokens).get(), &given, nullptr);
  };
  EXPECT_TRUE(refused(generate({}, options), "empty"));
  EXPECT_TRUE(refused(generate({101}, options), "101 is out of range"));
  EXPECT_TRUE(refused(generate(std::vector(41, 1), options), "41", IDT_CONTEXT_OVERFLOW));
  EXPECT_TRUE(refused(generate({1}, {}), "sizeof"));
  EXPECT_TRUE(refused(generate({1}, {sizeof options}), "must be"));
  idt_model* other = nullptr;
  idt_prompt* prompt = nullptr;
  idt_session* second = nullptr;
  const idt_message silent = {"user", nullptr};
  const idt_session_options too_long = {sizeof too_long, 321};
  const char* text = nullptr;
  const float* logits = nullptr;
  size_t count = 0;
  EXPECT_TRUE(refused(idt_model_load("absent.gguf", nullptr, &other), "absent", IDT_NOT_FOUND));
  EXPECT_TRUE(refused(idt_session_create(model.get(), &too_long, &second), "321"));
  EXPECT_TRUE(refused(idt_model_token_text(model.get(), -1, &text, &count), "out of range"));
  for (const idt_status status :
       {idt_model_load(nullptr, nullptr, &other), idt_model_describe(model.get(), nullptr),
        idt_model_token_text(nullptr, 0, &text, &count), idt_generation_options_reset(nullptr),
        idt_prompt_from_text(model.get(), nullptr, 1, &prompt),
        idt_prompt_from_chat(model.get(), &silent, 1, &prompt),
        idt_prompt_from_tokens(nullptr, 1, &prompt), idt_prompt_tokens(nullptr, nullptr, &count),
        idt_session_create(nullptr, nullptr, &second),
        idt_session_generate(session.get(), nullptr, nullptr, nullptr),
        idt_session_logits(nullptr, nullptr, &logits, &count)}) {
    EXPECT_TRUE(refused(status, "is NULL"));
  }
  idt_session_set_cancelled(nullptr, true);
  EXPECT_EQ(session.generate(idt::Prompt::text(model, "Once"), options).text, answer(model));
}

TEST_F(PublicModels, AnyAllocationMayFail) {
  options.max_tokens = 3;
  const idt_message message = {"user", "Hi"};
  const auto job = [&](const auto& call) {
    const idt::Pool pool(2);
    const idt_model_options settings = {sizeof settings, pool.get()};
    idt_model* model = nullptr;
    idt_prompt* prompt = nullptr;
    idt_session* session = nullptr;
    const idt_answer* result = nullptr;
    call([&] { return idt_model_load(path.c_str(), &settings, &model); });
    call([&] { return idt_prompt_from_chat(model, &message, 1, &prompt); });
    call([&] { return idt_session_create(model, nullptr, &session); });
    call([&] { return idt_session_generate(session, prompt, &options, &result); });
    const std::array tokens = {result->tokens[0], result->tokens[1], result->tokens[2]};
    idt_session_release(session);
    idt_prompt_release(prompt);
    idt_model_release(model);
    return tokens;
  };
  const auto expected = job([](const auto& call) { ASSERT_EQ(call(), IDT_OK); });
  const size_t live = live_allocations();
  // Loading allocates too often to try each in turn, so the steps grow.
  const auto found = job([](const auto& call) {
    for (size_t allowed = 0;; allowed += 1 + allowed / 50) {
      const idt_status status = (FailingAllocations(allowed), call());
      if (status == IDT_OK) {
        return;
      }
      ASSERT_TRUE(refused(status, "out of memory", IDT_OUT_OF_MEMORY));
    }
  });
  EXPECT_EQ(live_allocations(), live);
  EXPECT_EQ(found, expected);
}

TEST_F(PublicModels, AnyAllocationMayFailWhileJsonIsOpen) {
  std::ofstream(folder.path() / "config.json")
      << R"({"model_type": "unheard", "architectures": ["A"], "rope_scaling": {"factor": [2]}})";
  const std::string header = R"({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}})";
  std::ofstream(folder.path() / "model.safetensors")
      << static_cast<char>(header.size()) << std::string(7, '\0') << header << "data";
  const std::string name = folder.path().string() + "/";
  const idt::Pool pool(1);
  const idt_model_options settings = {sizeof settings, pool.get()};
  idt_model* model = nullptr;
  const idt_status verdict = idt_model_load(name.c_str(), &settings, &model);
  ASSERT_TRUE(refused(verdict, "unheard", IDT_UNSUPPORTED));
  idt_status status = IDT_OUT_OF_MEMORY;
  for (size_t allowed = 0; status == IDT_OUT_OF_MEMORY; ++allowed) {
    status = (FailingAllocations(allowed), idt_model_load(name.c_str(), &settings, &model));
  }
  EXPECT_EQ(status, verdict);
}

}  // namespace
}  // namespace idaten::testing
