#include "text/tokenizer_sources.h"

#include <algorithm>

#include "base/encoding.h"
#include "io/confinement.h"
#include "io/json_tree.h"
#include "io/size_limit.h"

namespace trainctl {
namespace {

constexpr SizeLimit tokenizer_file{"a tokenizer's file", 256};
constexpr std::array companion_files = {"tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"};

std::string vocabulary_json(const std::vector<std::string>& tokens) {
  std::string entries;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    entries += cat(id == 0 ? "" : ", ", in_quotes(tokens[id]), ": ", id);
  }
  return cat('{', entries, '}');
}

TokenizerPtr generated(const std::string& stages, std::string_view settings, const std::string& place) {
  return std::make_shared<Tokenizer>(
      Assets{{"tokenizer.json", cat(R"({"version": "1.0", )", stages, "}\n")},
             {"tokenizer_config.json", cat(R"({"tokenizer_class": "PreTrainedTokenizerFast")", settings, "}\n")}},
      place);
}

std::string unmerged_model(const std::vector<std::string>& tokens) {
  return cat(R"("added_tokens": [], "model": {"type": "BPE", "merges": [], "vocab": )", vocabulary_json(tokens), '}');
}

/// Older BERT models have only their vocabulary.
TokenizerPtr from_vocabulary_file(const fs::path& file, const Assets& companions, const std::string& name) {
  std::vector<std::string> vocabulary = split(decode_text(tokenizer_file.read(file)), "\n");
  if (vocabulary.back().empty()) vocabulary.pop_back();
  const auto settings = companions.find("tokenizer_config.json");
  const Node tree = settings == companions.end() ? Node() : parse_json_object(settings->second, name);
  for (const auto& [key, usual] : {std::pair("strip_accents", ""), {"tokenize_chinese_chars", "true"}}) {
    if (tree.find(key) != nullptr && tree.find(key)->text != usual) {
      throw Error(ExitCode::bad_data, name, ": sets ", key,
                  " but has no tokenizer.json; save the tokenizer again with transformers");
    }
  }
  const Node* lowers = tree.find("do_lower_case");
  return word_piece_tokenizer(vocabulary, lowers == nullptr || lowers->text != "false", name);
}

}  // namespace

TokenizerPtr byte_tokenizer() {
  std::vector<std::string> tokens(256);
  for (std::size_t byte = 0; byte < tokens.size(); ++byte) {
    tokens[byte] = spelled(std::string(1, static_cast<char>(byte)));
  }
  constexpr std::string_view stage =
      R"({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false})";
  return generated(cat(R"("pre_tokenizer": )", stage, R"(, "decoder": )", stage, ", ", unmerged_model(tokens)), "",
                   "bytes");
}

TokenizerPtr letter_tokenizer(const std::vector<std::string>& letters) {
  return generated(cat(R"("decoder": {"type": "Fuse"}, )", unmerged_model(letters)), "", "chars");
}

TokenizerPtr word_piece_tokenizer(const std::vector<std::string>& vocabulary, bool lowers_case,
                                  const std::string& place) {
  const auto id_of = [&](const std::string& token) {
    const auto found = std::ranges::find(vocabulary, token);
    if (found == vocabulary.end()) {
      throw Error(ExitCode::bad_data, place, ": its vocabulary lacks ", token, "; use a tokenizer.json");
    }
    return found - vocabulary.begin();
  };
  std::vector<std::string> added;
  std::string roles = R"(, "model_input_names": ["input_ids", "token_type_ids", "attention_mask"])";
  for (const std::string role : {"PAD", "UNK", "CLS", "SEP", "MASK"}) {
    const std::string token = cat('[', role, ']');
    added.push_back(cat(R"({"id": )", id_of(token), R"(, "content": ")", token,
                        R"(", "special": true, "normalized": false, )",
                        R"("single_word": false, "lstrip": false, "rstrip": false})"));
    roles += cat(R"(, ")", lower(role), R"(_token": ")", token, '"');
  }
  return generated(
      cat(R"("added_tokens": [)", join(added, ", "), R"(], "pre_tokenizer": {"type": "BertPreTokenizer"}, )",
          R"("normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": )",
          lowers_case ? "true" : "false", R"(}, "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", )",
          id_of("[SEP]"), R"(], "cls": ["[CLS]", )", id_of("[CLS]"),
          R"(]}, "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true}, )",
          R"("model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", )",
          R"("max_input_chars_per_word": 100, "vocab": )", vocabulary_json(vocabulary), '}'),
      roles, place);
}

TokenizerPtr load_tokenizer(const std::string& name) {
  std::error_code ignored;
  const bool is_file = fs::is_regular_file(name, ignored);
  Repository& repository =
      open_data_repository(is_file ? fs::absolute(name).parent_path().native() : name, Repository::Type::model);
  const std::optional<fs::path> whole = is_file ? fs::path(name) : repository.find("tokenizer.json");
  const std::optional<fs::path> vocabulary = whole ? std::nullopt : repository.find("vocab.txt");
  if (!whole && !vocabulary) repository.report_missing("tokenizer.json");

  Assets files;
  for (const char* companion : companion_files) {
    if (const auto path = repository.find(companion)) files[companion] = tokenizer_file.read(*path);
  }
  if (vocabulary) return from_vocabulary_file(*vocabulary, files, name);
  files["tokenizer.json"] = tokenizer_file.read(*whole);
  return std::make_shared<Tokenizer>(std::move(files), name);
}

TokenizerPtr stored_tokenizer(const Assets& assets) {
  if (!assets.contains("tokenizer.json")) return nullptr;
  Assets files = assets;
  std::erase_if(files, [](const auto& file) {
    return file.first != "tokenizer.json" && std::ranges::count(companion_files, file.first) == 0;
  });
  const std::string place = "the checkpoint's tokenizer";
  for (const auto& [name, bytes] : files) tokenizer_file.require(bytes.size(), place);
  return std::make_shared<Tokenizer>(std::move(files), place);
}

}  // namespace trainctl
