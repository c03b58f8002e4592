#include "text/tokenizer/tokenizer_sources.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/json_text.h"
#include "io/files/json_tree.h"
#include "io/files/size_limit.h"
#include "remote/confinement.h"
#include "text/tokenizer/tokenizer_config.h"

namespace trainctl {
namespace {

using nlohmann::json;

constexpr SizeLimit tokenizer_file{"a tokenizer's file", 256};
/// What a checkpoint may hold of its tokenizer.
constexpr std::array<std::string_view, 4> stored_files = {"tokenizer.json", "tokenizer_config.json",
                                                          "special_tokens_map.json", Tokenizer::format_1_mark};
/// And these, which are the templates that `transformers` picks by name.
constexpr std::array<std::string_view, 3> chat_templates = {
    "chat_template.jinja", "additional_chat_templates/tool_use.jinja", "additional_chat_templates/rag.jinja"};

json ids_of(const std::vector<std::string>& tokens) {
  json ids = json::object();
  for (std::size_t id = 0; id < tokens.size(); ++id) ids[tokens[id]] = id;
  return ids;
}

json stages_around(json model) {
  return {{"version", "1.0"}, {"added_tokens", json::array()}, {"model", std::move(model)}};
}

json byte_pair_stages(json vocabulary, json merges) {
  return stages_around({{"type", "BPE"}, {"merges", std::move(merges)}, {"vocab", std::move(vocabulary)}});
}

json word_piece_stages(const std::vector<std::string>& vocabulary) {
  json stages = stages_around({{"type", "WordPiece"},
                               {"unk_token", "[UNK]"},
                               {"continuing_subword_prefix", "##"},
                               {"max_input_chars_per_word", 100},
                               {"vocab", ids_of(vocabulary)}});
  stages["decoder"] = {{"type", "WordPiece"}, {"prefix", "##"}, {"cleanup", true}};
  return stages;
}

Assets files_of(const json& stages, const json& config) {
  return {{"tokenizer.json", stages.dump(-1, ' ', false, json::error_handler_t::replace) + '\n'},
          {"tokenizer_config.json", config.dump(2) + '\n'}};
}

TokenizerPtr generated(const json& stages, const std::string& place) {
  return std::make_shared<Tokenizer>(files_of(stages, {{"tokenizer_class", plain_tokenizer_class}}), place);
}

std::vector<std::string> lines_of(const fs::path& file) {
  std::vector<std::string> lines = split(replace_all(tokenizer_file.read(file), "\r\n", "\n"), "\n");
  if (lines.back().empty()) lines.pop_back();
  return lines;
}

json parsed(const std::string& text, const std::string& place, const std::string& name) {
  json value = json::parse(standard_json(text), nullptr, false);
  if (!value.is_object()) throw Error(ExitCode::bad_data, place, ": its ", name, " is damaged; save or copy it again");
  return value;
}

/// Empty if there is no such file.
json read_object(Repository& repository, const std::string& name) {
  const std::optional<fs::path> file = repository.find(name);
  return file ? parsed(tokenizer_file.read(*file), repository.name(), name) : json::object();
}

/// Older models have only a vocabulary: BERT's vocab.txt, or GPT-2's vocab.json and merges.txt.
json stages_from_vocabulary(Repository& repository) {
  if (const auto words = repository.find("vocab.txt")) return word_piece_stages(lines_of(*words));
  const std::optional<fs::path> merges_file = repository.find("merges.txt");
  if (!merges_file || !repository.find("vocab.json")) repository.report_missing("tokenizer.json");
  std::vector<std::string> merges = lines_of(*merges_file);
  std::erase_if(merges, [](const std::string& line) { return line.empty() || line.starts_with("#version"); });
  json stages = byte_pair_stages(read_object(repository, "vocab.json"), merges);
  stages["pre_tokenizer"] = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}};
  stages["decoder"] = stages["pre_tokenizer"];
  return stages;
}

}  // namespace

TokenizerPtr byte_tokenizer() {
  std::vector<std::string> tokens(256);
  for (std::size_t byte = 0; byte < tokens.size(); ++byte) {
    tokens[byte] = bytes_to_unicode(std::string(1, static_cast<char>(byte)));
  }
  json stages = byte_pair_stages(ids_of(tokens), json::array());
  stages["pre_tokenizer"] = {
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", false}, {"use_regex", false}};
  stages["decoder"] = stages["pre_tokenizer"];
  return generated(stages, "bytes");
}

TokenizerPtr character_tokenizer(const std::vector<std::string>& characters) {
  json stages = byte_pair_stages(ids_of(characters), json::array());
  stages["decoder"] = {{"type", "Fuse"}};
  return generated(stages, "chars");
}

TokenizerPtr word_piece_tokenizer(const std::vector<std::string>& vocabulary, const std::string& place) {
  TokenizerSource source{.stages = word_piece_stages(vocabulary), .origin = TokenizerSource::Origin::vocabulary};
  apply_tokenizer_config(source, place);
  return std::make_shared<Tokenizer>(files_of(source.stages, source.config), place);
}

TokenizerPtr load_tokenizer(const std::string& name) {
  using Origin = TokenizerSource::Origin;
  std::error_code ignored;
  const bool is_file = fs::is_regular_file(name, ignored);
  Repository& repository =
      open_data_repository(is_file ? fs::absolute(name).parent_path().native() : name, Repository::Type::model);
  const std::optional<fs::path> whole = is_file ? fs::path(name) : repository.find("tokenizer.json");
  const std::string text = whole ? tokenizer_file.read(*whole) : "";
  const json stages = whole ? parsed(text, name, "tokenizer.json") : stages_from_vocabulary(repository);
  Origin origin = whole ? Origin::folder : Origin::vocabulary;
  if (is_file) origin = Origin::file;
  TokenizerSource source{.stages = stages,
                         .origin = origin,
                         .config = read_object(repository, "tokenizer_config.json"),
                         .special_tokens = read_object(repository, "special_tokens_map.json"),
                         .added_tokens = read_object(repository, "added_tokens.json"),
                         .model_config = is_file ? json::object() : read_object(repository, config_file)};
  apply_tokenizer_config(source, name);

  Assets files = files_of(source.stages, source.config);
  if (whole && source.stages == stages) files["tokenizer.json"] = text;
  for (const std::string_view file : chat_templates) {
    const std::optional<fs::path> path = repository.find(std::string(file));
    if (path) files[std::string(file)] = tokenizer_file.read(*path);
    if (!path && file == chat_templates[0]) break;
  }
  return std::make_shared<Tokenizer>(std::move(files), name);
}

TokenizerPtr stored_tokenizer(const Assets& assets, bool is_of_format_1) {
  if (!assets.contains("tokenizer.json")) return nullptr;
  Assets files = assets;
  std::erase_if(files, [](const auto& file) {
    return std::ranges::count(stored_files, file.first) + std::ranges::count(chat_templates, file.first) == 0;
  });
  if (is_of_format_1) files[Tokenizer::format_1_mark] = "1";
  const std::string place = "the checkpoint's tokenizer";
  for (const auto& [name, bytes] : files) tokenizer_file.require(bytes.size(), place);
  return std::make_shared<Tokenizer>(std::move(files), place);
}

bool have_same_stages(const Tokenizer& first, const Tokenizer& second) {
  const auto stages_of = [](const Tokenizer& tokenizer) {
    json stages = json::parse(tokenizer.files().at("tokenizer.json"), nullptr, false);
    if (stages.contains("added_tokens") && stages["added_tokens"].is_array()) {
      std::ranges::sort(stages["added_tokens"].get_ref<json::array_t&>(), {},
                        [](const json& token) { return token.at("id").get<TokenId>(); });
    }
    if (member(stages, "post_processor").is_object()) {
      for (const char* key : {"trim_offsets", "add_prefix_space"}) stages["post_processor"].erase(key);
    }
    return stages;
  };
  return first.fingerprint() == second.fingerprint() || stages_of(first) == stages_of(second);
}

bool has_other_ids(const Tokenizer& tokenizer, const std::string& name) {
  TokenizerPtr other;
  try {
    other = load_tokenizer(name);
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    return false;
  }
  for (TokenId id = 0; id < std::min(tokenizer.size(), other->size()); ++id) {
    if (tokenizer.bytes_of(id) != other->bytes_of(id)) return true;
  }
  return false;
}

}  // namespace trainctl
