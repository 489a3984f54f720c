#include "containers/hub/resolver.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <optional>
#include <set>
#include <vector>

#include "base/file_names.h"
#include "containers/checks.h"
#include "containers/gguf_shards.h"
#include "containers/hub/cache.h"
#include "containers/hub/download.h"
#include "containers/hub/http.h"
#include "containers/safetensors.h"

namespace idaten::containers::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr std::string_view config_file = "config.json";
constexpr std::string_view modules_file = "modules.json";
constexpr std::string_view tokenizer_file = "tokenizer.json";
constexpr std::array<std::string_view, 10> description_files = {config_file,
                                                                modules_file,
                                                                "sentence_bert_config.json",
                                                                "config_sentence_transformers.json",
                                                                "generation_config.json",
                                                                "tokenizer_config.json",
                                                                "special_tokens_map.json",
                                                                "chat_template.jinja",
                                                                "chat_template.json",
                                                                tokenizer_file};

// sentence-transformers keeps each module's options in a folder, such as 1_Pooling.
bool is_module_config(std::string_view file) {
  return (file.ends_with("Pooling/config.json") || file.ends_with("Normalize/config.json")) &&
         stays_inside(file);
}

// The files of a repository at one commit, on the hub or in the cache.
struct Listing {
  std::string commit;
  std::set<std::string, std::less<>> files;
};

[[maybe_unused]] Listing parse_listing(const std::string& text) {
  try {
    const auto document = nlohmann::json::parse(text);
    Listing listing{document.at("sha").get<std::string>()};
    for (const auto& sibling : document.at("siblings")) {
      listing.files.insert(sibling.at("rfilename").get<std::string>());
    }
    if (!is_hash(listing.commit, 40)) {
      fail(ErrorCode::Network, "the hub names the invalid commit {}", printable(listing.commit));
    }
    return listing;
  } catch (const nlohmann::json::exception&) {
    fail(ErrorCode::Network, "the answer is not the hub's; check HF_ENDPOINT and any proxy");
  }
}

// The file that the name stands for, or nothing if it stands for the folder.
std::optional<std::string> choose_file(const HubName& name, const Listing& listing, bool weights) {
  const auto& files = listing.files;
  // The first shard stands for a split model.
  const auto first_shard = [](const std::string& file) { return gguf_shard_names(file).front(); };
  if (!name.file.empty() && files.contains(first_shard(name.file))) {
    return first_shard(name.file);
  }
  std::vector<std::string> choices;
  const bool is_onnx = is_onnx_name(name.file);
  const bool is_tflite = is_tflite_name(name.file);
  std::ranges::copy_if(files, std::back_inserter(choices),
                       is_onnx     ? is_onnx_name
                       : is_tflite ? is_tflite_name
                                   : is_gguf_name);
  std::erase_if(choices, [&](const std::string& file) { return file != first_shard(file); });
  if (!name.file.empty()) {
    fail(ErrorCode::NotFound, "the repository has no such file{}{}",
         choices.empty() ? ""
                         : formatted("; its {} files are ", is_onnx     ? "ONNX"
                                                            : is_tflite ? "TFLite"
                                                                        : "GGUF"),
         fmt::join(choices, ", "));
  }
  if (weights ? files.contains(safetensors_file) || files.contains(safetensors_index)
              : files.contains(tokenizer_file)) {
    return std::nullopt;
  }
  if (choices.size() == 1) {
    return choices.front();
  }
  if (!choices.empty()) {
    fail(ErrorCode::InvalidArgument, "choose a file, as {}{}/FILE, from {}", scheme,
         name.repository, fmt::join(choices, ", "));
  }
  fail(ErrorCode::Unsupported, "the repository has neither {} nor a GGUF file",
       weights ? safetensors_file : tokenizer_file);
}

class Resolver {
 public:
  Resolver(HubName name, const HubOptions& options) : name_(std::move(name)), options_(options) {}

  fs::path resolve() {
    const std::optional<fs::path> cached = find_cached();
    if (environment_.offline) {
      if (!cached) {
        fail(ErrorCode::NotFound, "HF_HUB_OFFLINE is set and {} holds no complete copy{}",
             environment_.cache.string(),
             lacks_modules_ ? formatted(": only the hub can tell whether it has a {}", modules_file)
                            : "");
      }
      return *cached;
    }
#ifdef IDATEN_NO_DOWNLOADS
    if (!cached) {
      fail(ErrorCode::Unsupported,
           "this build cannot download; fetch the model on another machine, copy it here and give "
           "its path");
    }
    return *cached;
#else
    Listing listing;
    if (cached) {
      // Only an update is at stake, so one short attempt is enough.
      try {
        listing = list(3s);
      } catch (const Error&) {
        return *cached;
      }
    } else {
      with_retries([&] { listing = list(0s); });
    }
    try {
      return fetch_all(listing);
    } catch (const Error& error) {
      if (!cached || (error.code() != ErrorCode::Network && error.code() != ErrorCode::Io)) {
        throw;
      }
    } catch (const fs::filesystem_error&) {
      if (!cached) {
        throw;
      }
    }
    return *cached;
#endif
  }

 private:
  // Calls `obtain` for each file that the model needs, and returns the model's path. What shows a
  // copy to be complete comes last: the tokenizer after the optional files, and then the weights.
  fs::path assemble(const Listing& listing,
                    const std::function<void(std::string_view)>& obtain) const {
    fs::path folder = cache_.snapshot(listing.commit);
    if (const auto file = choose_file(name_, listing, options_.weights)) {
      // Exporters put a large ONNX model's weights beside it, under one of these names.
      for (const std::string& data : {*file + "_data", *file + ".data"}) {
        if (listing.files.contains(data)) {
          obtain(data);
        }
      }
      std::vector<std::string> shards = gguf_shard_names(*file);
      shards.resize(options_.weights ? shards.size() : 1);
      for (const std::string& shard : shards) {
        if (!listing.files.contains(shard)) {
          fail(ErrorCode::NotFound, "the repository lacks the shard {}", shard);
        }
      }
      std::ranges::for_each(shards, obtain);
      return folder / *file;
    }
    for (const std::string_view file : description_files) {
      if (listing.files.contains(file)) {
        obtain(file);
      }
    }
    for (const std::string& file : listing.files) {
      if (options_.weights && is_module_config(file)) {
        obtain(file);
      }
    }
    if (options_.weights && listing.files.contains(safetensors_file)) {
      obtain(safetensors_file);
    } else if (options_.weights) {
      obtain(safetensors_index);
      std::ranges::for_each(read_shard_names(folder / safetensors_index), obtain);
    }
    return folder;
  }

  // transformers does not download that file, and without it an encoder would pool otherwise.
  bool may_lack_modules(const Listing& listing, const fs::path& path) const {
    return options_.is_encoder && fs::is_directory(path) && !listing.files.contains(modules_file) &&
           !cache_.is_known_absent(listing.commit, modules_file) &&
           options_.is_encoder(path / config_file);
  }

  std::optional<fs::path> find_cached() {
    const std::optional<std::string> commit = cache_.main_commit();
    if (!commit) {
      return std::nullopt;
    }
    const Listing listing{*commit, cache_.files(*commit)};
    try {
      bool is_complete = true;
      const fs::path path = assemble(
          listing, [&](std::string_view file) { is_complete &= listing.files.contains(file); });
      lacks_modules_ = is_complete && may_lack_modules(listing, path);
      return is_complete && !lacks_modules_ ? std::optional(path) : std::nullopt;
    } catch (const Error&) {
      return std::nullopt;
    }
  }

#ifndef IDATEN_NO_DOWNLOADS
  Listing list(std::chrono::seconds deadline) {
    std::string text;
    const auto receive = [&](const Response&, std::string_view piece) {
      if (text.append(piece).size() > size_t{64} << 20) {
        fail(ErrorCode::Network, "the hub's list of files does not end");
      }
    };
    client_.send(
        {.path = "api/models/" + name_.repository, .deadline = deadline, .receive = receive});
    return parse_listing(text);
  }

  fs::path fetch_all(const Listing& listing) {
    fs::path path = assemble(listing, [&](std::string_view file) {
      with_subject(file, [&] { fetch(listing.commit, file); });
      if (file == config_file && options_.check_config) {
        options_.check_config(cache_.snapshot(listing.commit) / file);
      }
    });
    if (may_lack_modules(listing, path)) {
      cache_.note_absent(listing.commit, modules_file);
    }
    // Coming last, it leaves the previous copy in use after an interrupted update.
    cache_.set_main_commit(listing.commit);
    return path;
  }

  void fetch(std::string_view commit, std::string_view file) {
    const fs::path entry = cache_.snapshot(commit) / file;
    if (fs::exists(entry)) {
      return;
    }
    const RemoteFile remote =
        describe(client_, formatted("{}/resolve/{}/{}", name_.repository, commit, file));
    const auto report = [&](uint64_t done) {
      if (options_.progress) {
        options_.progress(file, done, remote.size);
      }
    };
    // The full size is reported once, when the file is verified and in place.
    auto due = std::chrono::steady_clock::now();
    const auto progress = [&](uint64_t done) {
      if (const auto now = std::chrono::steady_clock::now(); now >= due && done < remote.size) {
        due = now + 100ms;
        report(done);
      }
    };

    const FileLock lock = cache_.lock(remote.hash, [&] { progress(0); });
    if (!fs::exists(entry) && !fs::exists(cache_.blob(remote.hash))) {
      download(client_, remote, cache_.blob(remote.hash), progress);
    }
    cache_.link(remote.hash, commit, file);
    report(remote.size);
  }
#endif

  HubName name_;
  bool lacks_modules_ = false;  // And nothing else.
  const HubOptions& options_;
  Environment environment_ = read_environment();
  Cache cache_{environment_.cache, name_.repository};
#ifndef IDATEN_NO_DOWNLOADS
  HttpClient client_{environment_};
#endif
};

}  // namespace

fs::path resolve(const HubName& name, const HubOptions& options) {
  return Resolver(name, options).resolve();
}

}  // namespace idaten::containers::hub
