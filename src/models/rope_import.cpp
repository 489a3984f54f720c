#include "models/rope_import.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/rope.h"
#include "models/tensor_views.h"

namespace idaten::models {
namespace {

class RopeImporter {
 public:
  RopeImporter(const FolderConfig& config, FolderImport& import, const RopeSource& source)
      : config_(config), import_(import), source_(source) {}

  void run() {
    const std::string type = read_type();
    const double base = config_.get(path("rope_theta"), config_.get(source_.base_key, 10000.0));
    const uint32_t width = type == "proportional" ? source_.head_size : partial_width();
    import_.set_count(key("dimension_count"), width);
    import_.set_number(key("freq_base"), base);
    import_sections();

    if (type == "linear") {
      set_scaling(type, number("factor"));
    } else if (type == "yarn") {
      import_yarn();
    } else if (type == "llama3") {
      const Llama3Scaling scaling = {number("factor"), static_cast<double>(original_context()),
                                     number("low_freq_factor"), number("high_freq_factor")};
      set_divisors([=] { return llama3_divisors(scaling, base, width); }, width);
    } else if (type == "proportional") {
      import_proportional();
    } else if (type == "longrope" && source_.suffix.empty()) {
      import_longrope(width);
    } else if (type != "default" && type != "dynamic" && type != "mrope") {
      // Dynamic scaling only starts past the context length, where Idaten stops.
      fail(ErrorCode::Unsupported, "the RoPE scaling \"{}\" is not supported",
           containers::printable(type));
    }
  }

 private:
  // Where config.json has a parameter, or would have it.
  std::string path(const std::string& name) const {
    const auto section = std::ranges::find_if(source_.sections, [&](const std::string& candidate) {
      return config_.has(formatted("{}/{}", candidate, name));
    });
    return formatted("{}/{}", section == source_.sections.end() ? source_.sections[0] : *section,
                     name);
  }
  double number(const std::string& name) const { return config_.get<double>(path(name)); }
  double number(const std::string& name, double fallback) const {
    return config_.get(path(name), fallback);
  }
  std::string key(const char* name) const { return formatted("rope.{}{}", name, source_.suffix); }

  std::string read_type() const {
    for (const std::string& section : source_.sections) {
      config_.require_section(section);
      if (config_.has(section + "/factor") && !config_.has(section + "/rope_type") &&
          !config_.has(section + "/type")) {
        fail(ErrorCode::InvalidFile, "in config.json, {} has a factor but no rope_type",
             config_.name(section));
      }
    }
    for (const std::string& section : source_.sections) {
      for (const char* name : {"/rope_type", "/type"}) {
        if (const auto type = config_.find<std::string>(section + name)) {
          // The first Phi-3 models have other names for LongRoPE.
          return *type == "su" || (*type == "yarn" && config_.has(path("long_factor"))) ? "longrope"
                                                                                        : *type;
        }
      }
    }
    return "default";
  }

  std::string share_key() const {
    const std::string name = "partial_rotary_factor";
    return config_.has(path(name)) ? path(name) : name;
  }

  uint32_t turning_elements() const {
    const double share = config_.get(share_key(), 1.0);
    if (share < 0 || share > 1) {
      fail(ErrorCode::InvalidFile, "in config.json, {} is {}; it must be from 0 to 1",
           config_.name(share_key()), share);
    }
    return static_cast<uint32_t>(source_.head_size * share);
  }

  uint32_t partial_width() const {
    if (!source_.may_be_partial) {
      config_.require(share_key(), 1.0);
    }
    return turning_elements();
  }

  uint32_t context() const { return config_.get<uint32_t>("max_position_embeddings"); }

  uint32_t original_context() const {
    const std::string name = "original_max_position_embeddings";
    return config_.get(name, config_.get(path(name), context()));
  }

  double stretch() const {
    return number("factor", static_cast<double>(context()) / original_context());
  }

  void set_scaling(const std::string& type, double factor) {
    import_.set(key("scaling.type"), type);
    import_.set_number(key("scaling.factor"), factor);
  }

  void set_divisors(std::function<std::vector<float>()> compute, uint32_t width) {
    import_.tensors()[formatted("rope_freqs{}.weight", source_.suffix)] =
        computed_vector(width / 2, std::move(compute));
  }

  // They change nothing for text, but llama.cpp insists on them.
  void import_sections() {
    if (const auto listed = config_.list<uint32_t>(path("mrope_section")); !listed.empty()) {
      std::vector<int32_t> sections(listed.begin(), listed.end());
      sections.resize(std::max<size_t>(sections.size(), 4));
      import_.set(key("dimension_sections"), sections);
    }
  }

  void import_yarn() {
    const double factor = stretch();
    const double mscale = number("mscale", 0);
    const double all = number("mscale_all_dim", 0);
    const double magnitude = mscale != 0 && all != 0
                                 ? yarn_magnitude(factor, mscale) / yarn_magnitude(factor, all)
                                 : yarn_magnitude(factor);
    set_scaling("yarn", factor);
    // GGUF's attn_factor multiplies the usual magnitude instead of replacing it.
    import_.set_number(key("scaling.attn_factor"),
                       number("attention_factor", magnitude) / yarn_magnitude(factor));
    import_.set_number(key("scaling.yarn_beta_fast"), number("beta_fast", 32));
    import_.set_number(key("scaling.yarn_beta_slow"), number("beta_slow", 1));
    import_.set(key("scaling.yarn_truncate"), config_.get(path("truncate"), true));
    import_.set_count(key("scaling.original_context_length"), original_context());
  }

  // The frequencies are those of a whole head, but the slowest pairs stand still.
  void import_proportional() {
    constexpr float standstill = 1e30F;
    const size_t pairs = source_.head_size / 2;
    const size_t turning = turning_elements() / 2;
    set_scaling("linear", number("factor", 1));
    const auto divisors = [=] {
      std::vector<float> values(turning, 1);
      values.resize(pairs, standstill);
      return values;
    };
    set_divisors(divisors, source_.head_size);
  }

  void import_longrope(uint32_t width) {
    for (const char* length : {"short", "long"}) {
      const std::string name = path(formatted("{}_factor", length));
      const std::vector<double> factors = config_.list<double>(name);
      if (factors.size() != width / 2) {
        fail(ErrorCode::InvalidFile, "in config.json, {} lists {} factors, for {} pairs",
             config_.name(name), factors.size(), width / 2);
      }
      import_.tensors()[formatted("rope_factors_{}.weight", length)] =
          quant::from_floats({factors.size()}, std::vector<float>(factors.begin(), factors.end()));
    }
    const double usual =
        std::sqrt(1 + std::log(std::max(stretch(), 1.0)) / std::log(original_context()));
    import_.set(key("scaling.type"), std::string("longrope"));
    import_.set_number(key("scaling.attn_factor"), number("attention_factor", usual));
    import_.set_count(key("scaling.original_context_length"), original_context());
  }

  const FolderConfig& config_;
  FolderImport& import_;
  const RopeSource& source_;
};

}  // namespace

void import_rope(const FolderConfig& config, FolderImport& import, const RopeSource& source) {
  RopeImporter(config, import, source).run();
}

}  // namespace idaten::models
