#include "models/hub/sentence_files.h"

#include <algorithm>

#include "base/json_text.h"
#include "io/files/json_tree.h"
#include "io/files/size_limit.h"
#include "remote/repository.h"

namespace trainctl {
namespace {

using nlohmann::json;

constexpr const char* modules_file = "modules.json";
constexpr const char* transformer_module_file = "sentence_bert_config.json";
constexpr const char* sentence_model_file = "config_sentence_transformers.json";

/// For each Pooling.
constexpr std::array pooling_flags = {"pooling_mode_cls_token",           "pooling_mode_max_tokens",
                                      "pooling_mode_mean_tokens",         "pooling_mode_mean_sqrt_len_tokens",
                                      "pooling_mode_weightedmean_tokens", "pooling_mode_lasttoken"};

std::string module_kind(const json& module) {
  const std::string type = module.at("type");
  return type.substr(type.rfind('.') + 1);
}

class SentenceReader {
 public:
  explicit SentenceReader(Repository& repository) : repository_(repository) {}

  /// Calls `work`, and names the file that it fails on.
  auto guarded(const auto& work) {
    try {
      return work();
    } catch (const json::exception&) {
      throw Error(ExitCode::bad_data, repository_.name(), '/', current_, ": is damaged; save or copy it again");
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, repository_.name(), '/', current_, ": ", error.what());
    }
  }

  /// Null if there is no such file.
  json read(const std::string& name) {
    current_ = name;
    const std::optional<fs::path> file = repository_.find(name);
    return file ? json::parse(standard_json(SizeLimit{"a module's settings", 1}.read(*file))) : json();
  }

  SentenceModel read_all(const SentenceKeys& keys) {
    model_.encoding.normalizes = false;
    for (const json& module : read(modules_file)) add_module(module, keys.pooling.has_value());
    if (const json settings = read(transformer_module_file); !settings.is_null()) read_transformer(settings);
    if (const json settings = read(sentence_model_file); !settings.is_null()) read_settings(settings, keys);
    return model_;
  }

 private:
  void add_module(const json& module, bool has_own_pooling) {
    current_ = modules_file;
    const std::string kind = module_kind(module);
    const std::string path = module.at("path");
    const bool is_plain = path.find_first_of("/\\.?#%") == std::string::npos;
    if (kind == "Pooling" && is_plain && model_.encoding.pooling.empty()) {
      read_pooling(read(path + "/config.json"));
    } else if (kind == "Normalize") {
      model_.encoding.normalizes = true;
    } else if (!(kind == "Transformer" && path.empty()) && !has_own_pooling) {
      throw BadValue("has the module ", kind, " in ", in_quotes(path),
                     ", which is not built; choose another model, or to train this one without it, set "
                     "objective.embedding.pooling");
    }
  }

  void read_pooling(const json& settings) {
    SentenceEncoding& encoding = model_.encoding;
    encoding.pools_prompt = settings.value("include_prompt", true);
    // Iterating over a single name gives that name.
    for (const json& name : member(settings, "pooling_mode")) {
      encoding.pooling.push_back(Codec<Pooling>::read(Node::string(name.get<std::string>())));
    }
    for (std::size_t mode = 0; !settings.contains("pooling_mode") && mode < pooling_flags.size(); ++mode) {
      if (settings.value(pooling_flags.at(mode), false)) encoding.pooling.push_back(static_cast<Pooling>(mode));
    }
    if (encoding.pooling.size() > pooling_flags.size()) throw BadValue("repeats a pooling mode; remove that");
    if (encoding.pooling.empty()) encoding.pooling = {Pooling::mean};
  }

  static void refuse_settings(const json& settings, std::initializer_list<const char*> keys) {
    for (const char* key : keys) {
      if (!member(settings, key).empty()) throw BadValue(key, " is not built; remove it from a copy of the model");
    }
  }

  void read_transformer(const json& settings) {
    refuse_settings(settings, {"query_length", "document_length", "query_expansion", "processing_kwargs"});
    if (member(settings, "modality_config").contains("message")) {
      throw BadValue("puts texts through a chat template, which is not built for embeddings; choose another model");
    }
    model_.encoding.lowercases = settings.value("do_lower_case", false);
    if (const json& length = member(settings, "max_seq_length"); length.is_number() && length > 0) {
      model_.max_length = static_cast<std::int64_t>(std::min(length.get<double>(), 1e9));
    }
  }

  void read_settings(const json& settings, const SentenceKeys& keys) {
    refuse_settings(settings, {"truncate_dim"});
    SentenceEncoding& encoding = model_.encoding;
    for (const auto& [name, prompt] : member(settings, "prompts").items()) {
      if (!prompt.is_null() && !prompt.get<std::string>().empty()) encoding.prompts[name] = prompt;
    }
    if (const json& name = member(settings, "default_prompt_name"); !name.is_null()) {
      encoding.default_prompt_name = name;
    }
    const auto fall_back = [&](const char* side, const std::string& other) {
      if (encoding.prompts.contains(other)) encoding.prompts.try_emplace(side, encoding.prompts.at(other));
    };
    for (const char* other : {"passage", "corpus"}) fall_back("document", other);
    if (!encoding.prompts.contains("query") && !encoding.prompts.contains("document")) {
      for (const char* side : {"query", "document"}) fall_back(side, encoding.default_prompt_name);
    }

    // Among vectors of length 1, the dot product and the Euclidean distance rank as the cosine does.
    const json& similarity = member(settings, "similarity_fn_name");
    encoding.compares_by_dot = similarity == "dot" || similarity == "dot_product";
    if (similarity == "manhattan" || (similarity == "euclidean" && !keys.normalize.value_or(encoding.normalizes))) {
      throw BadValue("the similarity ", similarity.dump(), " is not built; write cosine in a copy of the model");
    }
  }

  Repository& repository_;
  std::string current_;
  SentenceModel model_;
};

json pooling_settings(const SentenceExport& model) {
  const std::vector<Pooling>& modes = model.encoding.pooling;
  json settings = {{"word_embedding_dimension", model.width}};
  if (!model.encoding.pools_prompt) settings["include_prompt"] = false;
  if (std::ranges::adjacent_find(modes, std::greater_equal{}) != modes.end()) {
    for (const Pooling mode : modes) settings["pooling_mode"].push_back(Codec<Pooling>::write(mode).text);
    return settings;
  }
  for (std::size_t mode = 0; mode < pooling_flags.size(); ++mode) {
    settings[pooling_flags.at(mode)] = std::ranges::count(modes, static_cast<Pooling>(mode)) > 0;
  }
  return settings;
}

}  // namespace

bool is_sentence_model(Repository& repository) {
  SentenceReader reader(repository);
  return reader.guarded([&] {
    return std::ranges::any_of(reader.read(modules_file),
                               [](const json& own) { return module_kind(own) == "Pooling"; });
  });
}

SentenceModel read_sentence_model(Repository* repository, Pooling usual_pooling, const SentenceKeys& keys) {
  SentenceModel model{.encoding = {.pooling = {usual_pooling}}};
  if (repository != nullptr && is_sentence_model(*repository)) {
    SentenceReader reader(*repository);
    model = reader.guarded([&] { return reader.read_all(keys); });
  }
  model.encoding = model.encoding.with(keys);
  return model;
}

Assets sentence_files(const SentenceExport& model) {
  const SentenceEncoding& encoding = model.encoding;
  json modules = json::array();
  for (const std::string kind : {"Transformer", "Pooling", "Normalize"}) {
    if (kind == "Normalize" && !encoding.normalizes) continue;
    const std::size_t index = modules.size();
    modules.push_back({{"idx", index},
                       {"name", cat(index)},
                       {"path", index == 0 ? "" : cat(index, '_', kind)},
                       {"type", "sentence_transformers.models." + kind}});
  }
  json transformer = {{"max_seq_length", model.max_length}, {"do_lower_case", encoding.lowercases}};
  if (model.lacks_pooler) transformer["model_args"] = {{"add_pooling_layer", false}};
  const bool has_default = encoding.prompts.contains(encoding.default_prompt_name);
  const json settings = {{"prompts", encoding.prompts},
                         {"default_prompt_name", has_default ? json(encoding.default_prompt_name) : json()},
                         {"similarity_fn_name", encoding.compares_by_dot ? "dot" : "cosine"}};
  const auto text_of = [](const json& value) {
    return value.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
  };
  return {{modules_file, text_of(modules)},
          {"1_Pooling/config.json", text_of(pooling_settings(model))},
          {transformer_module_file, text_of(transformer)},
          {sentence_model_file, text_of(settings)}};
}

}  // namespace trainctl
