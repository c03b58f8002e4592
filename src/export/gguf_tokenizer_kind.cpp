#include "export/gguf_tokenizer_kind.h"

#include <algorithm>
#include <array>

#include "text/tokenizer/class_stages.h"
#include "text/tokenizer/stage_settings.h"
#include "text/tokenizer/word_model.h"

namespace trainctl {
namespace {

using nlohmann::json;

constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+)"
    R"(|\s+(?!\S)|\s+)";
constexpr std::string_view tekken_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

bool has_type(const json& stage, const char* type) { return member(stage, "type") == type; }

[[noreturn]] void refuse_stage(const char* role, const json& stage) {
  const json& pattern = member(stage, "pattern");
  throw BadValue("this ", role, ' ', stage.at("type").get<std::string>(),
                 pattern.is_null() ? "" : ' ' + pattern.dump());
}

/// `splits` are the pre-tokenizers before ByteLevel.
std::string byte_level_name(const json& splits, const json& byte_level, const json& model) {
  struct Known {
    std::string_view pattern;
    bool ignores_merges;
    const char* name;
  };
  constexpr std::array<Known, 4> known = {{{llama3_pattern, true, "llama-bpe"},
                                           {llama3_pattern, false, "smaug-bpe"},
                                           {qwen2_pattern, false, "qwen2"},
                                           {tekken_pattern, true, "tekken"}}};
  if (setting_or(byte_level, "add_prefix_space", true)) throw BadValue("add_prefix_space");
  const bool ignores_merges = setting_or(model, "ignore_merges", false);
  const bool splits_as_gpt2 = setting_or(byte_level, "use_regex", true);
  if (splits.size() > 1) refuse_stage("pre-tokenizer", splits[1]);
  if (splits.empty() || splits_as_gpt2) {
    if (ignores_merges) throw BadValue("ignore_merges with this pre-tokenizer");
    // Without merges, it makes no difference where words end.
    if (!splits_as_gpt2 && !model.at("merges").empty()) throw BadValue("ByteLevel without a pattern");
    if (splits.empty()) return "gpt-2";
    if (has_type(splits[0], "Digits") && setting_or(splits[0], "individual_digits", false)) return "smollm";
  } else if (has_type(splits[0], "Split") && member(splits[0], "behavior") == "Isolated") {
    const auto pattern = setting_or<std::string>(splits[0].at("pattern"), "Regex", "");
    for (const Known& one : known) {
      if (one.pattern == pattern && one.ignores_merges == ignores_merges) return one.name;
    }
  }
  refuse_stage("pre-tokenizer", splits[0]);
}

GgufTokenizerKind::Prefix sentencepiece_prefix(const json& normalizers, const json& pre_tokenizers) {
  using Prefix = GgufTokenizerKind::Prefix;
  const json mark = space_mark;
  const json space = {{"String", " "}};
  Prefix prefix = Prefix::never;
  bool marks_spaces = false;
  for (const json& stage : normalizers) {
    if (has_type(stage, "Prepend") && stage.at("prepend") == mark && prefix == Prefix::never) {
      prefix = Prefix::each_text;
    } else if (has_type(stage, "Replace") && stage.at("pattern") == space && stage.at("content") == mark) {
      marks_spaces = true;
    } else {
      refuse_stage("normalizer", stage);
    }
  }
  for (const json& stage : pre_tokenizers) {
    // Gemma splits at spaces when none is left.
    if (marks_spaces && has_type(stage, "Split") && stage.at("pattern") == space && member(stage, "invert") != true) {
      continue;
    }
    if (marks_spaces || !has_type(stage, "Metaspace")) refuse_stage("pre-tokenizer", stage);
    const MetaspaceSettings settings(stage);
    if (settings.splits) throw BadValue("Metaspace with split");
    if (settings.replacement != space_mark) refuse_stage("pre-tokenizer", stage);
    marks_spaces = true;
    if (prefix != Prefix::never || settings.prepend_scheme == "never") continue;
    prefix = settings.prepend_scheme == "first" ? Prefix::first_text : Prefix::unless_there;
  }
  if (!marks_spaces) throw BadValue("byte_fallback without Metaspace");
  return prefix;
}

/// GGUF has no place for an added token's flags. llama.cpp knows Phi-3's by the model's name.
bool added_tokens_strip_as_phi3(const json& added) {
  const auto strips = [](const json& token) { return setting_or(token, "rstrip", false); };
  const auto first = std::find_if(added.begin(), added.end(), strips);
  int named = 0;
  bool is_phi3 = first != added.end();
  for (const json& token : added) {
    const auto text = token.at("content").get<std::string>();
    if (setting_or(token, "lstrip", false)) throw BadValue("lstrip for the token ", text);
    const bool keeps_space = is_among(text, {"<unk>", "<s>", "<|endoftext|>"});
    named += keeps_space || text == "</s>" ? 1 : 0;
    is_phi3 = is_phi3 && strips(token) != keeps_space;
  }
  if (first == added.end() || (is_phi3 && named == 4)) return is_phi3;
  throw BadValue("rstrip for the token ", first->at("content").get<std::string>());
}

}  // namespace

GgufTokenizerKind gguf_tokenizer_kind(const json& stages) {
  const json& model = stages.at("model");
  if (!model.contains("merges")) throw BadValue("the model ", model.at("vocab").is_array() ? "Unigram" : "WordPiece");
  const json normalizers = stages_in(member(stages, "normalizer"), "normalizers");
  json pre_tokenizers = stages_in(member(stages, "pre_tokenizer"), "pretokenizers");
  const json& added = member(stages, "added_tokens");
  GgufTokenizerKind kind{.strips_as_phi3 = added_tokens_strip_as_phi3(added)};

  if (!pre_tokenizers.empty() && has_type(pre_tokenizers.back(), "ByteLevel")) {
    // Qwen has NFC, which nearly all text is in already.
    for (const json& stage : normalizers) {
      if (!has_type(stage, "NFC")) refuse_stage("normalizer", stage);
    }
    const json byte_level = pre_tokenizers.back();
    pre_tokenizers.erase(pre_tokenizers.size() - 1);
    kind.pre = byte_level_name(pre_tokenizers, byte_level, model);
    return kind;
  }
  if (!setting_or(model, "byte_fallback", false)) throw BadValue("BPE with neither ByteLevel nor byte_fallback");
  if (setting_or(model, "ignore_merges", false)) throw BadValue("ignore_merges with byte_fallback");
  kind.is_sentencepiece = true;
  kind.prefix = sentencepiece_prefix(normalizers, pre_tokenizers);
  for (const json& token : added) {
    if (kind.prefix != GgufTokenizerKind::Prefix::each_text || !setting_or(token, "normalized", false)) continue;
    throw BadValue("the normalized token ", token.at("content").get<std::string>());
  }
  return kind;
}

}  // namespace trainctl
