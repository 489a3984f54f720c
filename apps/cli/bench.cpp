// `idaten bench`: prefill and decode speed, beside the memory bandwidth that bounds decoding.
#include <algorithm>
#include <cmath>
#include <deque>
#include <numeric>
#include <random>

#include "bandwidth_probe.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "common.h"
#include "llm/sharding.h"
#include "profile.h"
#include "quantiles.h"
#include "report.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

// What a sequence reads of its keys, values and recurrent state, as the mean over the tokens
// decoded.
double state_bytes_per_token(const llm::ModelFile& file, const llm::Model& model,
                             const Options& options) {
  double bytes = 0;
  for (const llm::RankSummary& rank : model.team.members()) {
    bytes += rank.page_bytes[ir::PageKind::Recurrent];
  }
  const quant::FormatInfo& format = quant::info(options.loading.kv);
  const double positions = options.depth + (options.decode_tokens + 1) / 2.0;
  for (const ir::Node& node : file.graph.nodes()) {
    if (const auto* attention = std::get_if<ir::Attention>(&node.op)) {
      const Shape& cache = file.graph.value(node.inputs[ir::Attention::Cache]).type.shape;
      const double seen =
          attention->window == 0 ? positions : std::min<double>(positions, attention->window);
      bytes += 2 * seen * cache.elements() * format.block_bytes / format.block_elements;
    }
  }
  return bytes;
}

// The matrices as the file stores them, and the sequences' state.
double bytes_per_pass(const llm::ModelFile& file, const llm::Model& model, const Options& options) {
  double bytes = 0;
  for (const ir::Node& node : file.graph.nodes()) {
    if (std::holds_alternative<ir::Linear>(node.op)) {
      bytes += file.graph.value(node.inputs[ir::Linear::Weight]).stored->bytes();
    } else if (std::holds_alternative<ir::ExpertLinear>(node.op)) {
      // Sequences that choose the same expert share one reading. They are taken to choose evenly.
      const auto& experts = *file.graph.value(node.inputs[ir::ExpertLinear::Weight]).stored;
      const double chosen = file.graph.value(node.output()).type.shape[1];
      bytes += experts.bytes() * (1 - std::pow(1 - chosen / experts.shape[0], options.parallel));
    }
  }
  return bytes + options.parallel * state_bytes_per_token(file, model, options);
}

size_t longest_sequence(const Options& options) {
  return options.depth + std::max(options.prefill_tokens, options.decode_tokens);
}

struct Samples {
  std::vector<double> prefill_seconds;
  std::vector<double> decode_rates;
  std::vector<double> token_seconds;
  size_t kv_bytes = 0;
  size_t peak_bytes = 0;
  double bandwidth = 0;
};

class Timer {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): every run times the same tokens.
  Timer(llm::Evaluator& evaluator, const Options& options)
      : evaluator_(evaluator), options_(options) {
    // Prefill is timed on one sequence.
    while (sequences_.size() < (options.decode_tokens != 0 ? options.parallel : 1)) {
      sequences_.emplace_back(evaluator.kv()).aim_at(longest_sequence(options));
    }
    if (options.depth != 0) {
      fill_context();
    }
  }

  Samples take_samples(platform::WorkerPool& pool) {
    const size_t rounds = options_.repeats != 0 ? options_.repeats : 5;
    Samples samples;
    // Round 0 is the warm-up.
    for (size_t round = 0; round <= rounds && options_.prefill_tokens != 0; ++round) {
      const double seconds = time_prefill();
      if (round != 0) {
        samples.prefill_seconds.push_back(seconds);
      }
    }
    time_decoding();                                       // To warm up.
    samples.peak_bytes = platform::peak_resident_bytes();  // Without the probe's buffer.
    // A shared machine's bandwidth changes within seconds, so it is measured around each round.
    BandwidthProbe probe(pool);
    const size_t decode_rounds = options_.decode_tokens != 0 ? rounds : 0;
    probe.sample(decode_rounds + 1);
    for (size_t round = 0; round < decode_rounds; ++round) {
      const std::vector<double> seconds = time_decoding();
      samples.token_seconds.insert(samples.token_seconds.end(), seconds.begin(), seconds.end());
      samples.decode_rates.push_back(per_second(seconds.size() * sequences_.size(),
                                                std::reduce(seconds.begin(), seconds.end())));
      probe.sample(decode_rounds + 1);
    }
    samples.bandwidth = probe.bytes_per_second();
    samples.kv_bytes = kv_bytes_;
    return samples;
  }

 private:
  std::vector<llm::TokenId> random_tokens(size_t count) {
    std::vector<llm::TokenId> tokens(count);
    std::ranges::generate(tokens, [&] { return random_() % evaluator_.model().config.vocabulary; });
    return tokens;
  }

  // A pass takes as long whatever the state holds, so one page of each kind is evaluated, and its
  // copies stand for the rest, which could take minutes.
  void fill_context() {
    llm::Sequence source(evaluator_.kv());
    source.aim_at(longest_sequence(options_));
    evaluator_.append(source, random_tokens(std::min(options_.depth, ir::page_positions)));
    for (llm::Sequence& sequence : sequences_) {
      while (sequence.size() < options_.depth) {
        const size_t count = std::min(options_.depth - sequence.size(), ir::page_positions);
        sequence.reserve(count);
        copy_last_page(ir::PageKind::Full, source.pages(), sequence.pages());
        copy_last_page(ir::PageKind::Window, source.state().window(), sequence.state().window());
        sequence.extend(random_tokens(count));
      }
    }
  }

  void copy_last_page(ir::PageKind kind, const llm::PageRun& from, const llm::PageRun& to) const {
    if (from.end() != 0) {
      evaluator_.kv()[kind].copy(from[from.end() - 1], to[to.end() - 1]);
    }
  }

  // Every round starts from the same depth.
  llm::Rollback to_depth() const { return {.marks = {&options_.depth, 1}}; }

  void rewind() {
    kv_bytes_ = std::max(kv_bytes_, evaluator_.kv().bytes_in_use());
    for (llm::Sequence& sequence : sequences_) {
      sequence.truncate(options_.depth);
    }
  }

  double time_prefill() {
    const std::vector<llm::TokenId> tokens = random_tokens(options_.prefill_tokens);
    const Stopwatch clock;
    evaluator_.append(sequences_.front(), tokens, to_depth());
    const double seconds = clock.seconds();
    rewind();
    return seconds;
  }

  // Of each pass.
  std::vector<double> time_decoding() {
    std::vector<double> seconds;
    while (seconds.size() < options_.decode_tokens) {
      const std::vector<llm::TokenId> tokens = random_tokens(sequences_.size());
      std::vector<llm::Continuation> batch;
      batch.reserve(sequences_.size());
      for (llm::Sequence& sequence : sequences_) {
        batch.push_back({&sequence, std::span(tokens).subspan(batch.size(), 1), 1, to_depth()});
      }
      const Stopwatch clock;
      evaluator_.evaluate(batch);
      seconds.push_back(clock.seconds());
    }
    rewind();
    return seconds;
  }

  llm::Evaluator& evaluator_;
  const Options& options_;
  std::minstd_rand random_;
  std::deque<llm::Sequence> sequences_;
  size_t kv_bytes_ = 0;
};

Report describe_placement(const Engine& engine) {
  const auto or_null = [](std::optional<double> share) {
    return share ? Report(*share) : Report();
  };
  Report nodes = describe_groups(engine.pool);
  size_t index = 0;
  for (const llm::ShardPlacement& shard : llm::find_placement(engine.session, engine.pool)) {
    nodes[index++].update({{"local_weights", or_null(shard.weights)},
                           {"local_kv", or_null(shard.kv)},
                           {"local_activations", or_null(shard.activations)}});
  }
  return nodes;
}

Report describe_ranks(const llm::Team& team) {
  Report ranks = Report::array();
  for (const llm::RankSummary& rank : team.members()) {
    ranks.push_back(
        {{"threads", rank.threads},
         {"weight_bytes", rank.weight_bytes},
         {"kv_per_token_bytes", rank.page_bytes[ir::PageKind::Full] / ir::page_positions}});
  }
  return ranks;
}

Report time_model(const Options& options) {
  const std::filesystem::path path = locate_model(options);
  const Stopwatch clock;
  const llm::ModelFile file(path, options.loading);
  const size_t longest = longest_sequence(options);
  llm::check_fits(longest, file.config.context);
  Engine engine(file, options);
  const double load_seconds = clock.seconds();

  const Samples samples = Timer(engine.session.evaluator(), options).take_samples(engine.pool);
  const double decode_tps = median(samples.decode_rates);
  Report report = {
      {"isa", engine.model.program.isa().name},
      {"threads", engine.pool.workers()},
      {"prefill_tokens", options.prefill_tokens},
      {"decode_tokens", options.decode_tokens},
      {"depth", options.depth},
      {"parallel", options.parallel},
      {"load_seconds", load_seconds},
      {"weight_bytes", file.weight_bytes()},
      {"kv_bytes", samples.kv_bytes},
      {"peak_memory_bytes", samples.peak_bytes},
      {"prefill_tps", per_second(options.prefill_tokens, median(samples.prefill_seconds))},
      {"prefill_median_ms", 1e3 * median(samples.prefill_seconds)},
      {"prefill_p95_ms", 1e3 * quantile(samples.prefill_seconds, 0.95)},
      {"decode_tps", decode_tps},
      {"decode_median_ms", 1e3 * median(samples.token_seconds)},
      {"decode_p95_ms", 1e3 * quantile(samples.token_seconds, 0.95)},
      {"decode_gbps",
       decode_tps / options.parallel * bytes_per_pass(file, engine.model, options) / 1e9},
      {"bandwidth_gbps", samples.bandwidth / 1e9},
      {"nodes", describe_placement(engine)}};
  if (options.ranks != nullptr) {
    report["ranks"] = describe_ranks(engine.model.team);
  }
  if (options.profile || options.trace) {
    if (longest == options.depth) {
      fail(ErrorCode::InvalidArgument, "there is nothing to profile: --prefill and --decode are 0");
    }
    llm::Evaluator& evaluator = engine.session.evaluator();
    report.update(profile_as_asked(evaluator.execution(), [&] { evaluator.invoke(); }, options));
  }
  return report;
}

}  // namespace

void bench(const Options& options) {
  if (names_graph(options)) {
    bench_graph(options);
    return;
  }
  Report report = time_model(options);
  if (options.json || !options.profile) {
    print_report(report, options.json);
    return;
  }
  const std::string profile = format_profile(report["profile"]);
  report.erase("profile");
  print_report(report, false);
  print("\n" + profile);
}

}  // namespace idaten::cli
