#include "text/tokenizer/class_stages.h"

#include "base/error.h"
#include "base/json_text.h"
#include "text/tokenizer/word_model.h"

namespace trainctl {
namespace {

using nlohmann::json;

json replace_stage(std::string_view from, std::string_view to) {
  return {{"type", "Replace"}, {"pattern", {{"String", from}}}, {"content", to}};
}

json metaspace_stage(const char* prepend_scheme, bool splits) {
  return {{"type", "Metaspace"}, {"replacement", space_mark}, {"prepend_scheme", prepend_scheme}, {"split", splits}};
}

json byte_fallback_decoder(bool strips) {
  json decoders = json::array({replace_stage(space_mark, " "), {{"type", "ByteFallback"}}, {{"type", "Fuse"}}});
  if (strips) decoders.push_back({{"type", "Strip"}, {"content", " "}, {"start", 1}, {"stop", 0}});
  return {{"type", "Sequence"}, {"decoders", std::move(decoders)}};
}

/// Options that are off already stay as they are written, so that a file that agrees with its class is not changed.
void set_bpe_options(json& model, const json& options) {
  if (!model.contains("merges")) throw BadValue("a class for BPE, but another model in tokenizer.json");
  for (const char* option : {"dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk",
                             "byte_fallback", "ignore_merges"}) {
    const json& value = member(model, option);
    if (value == true || value.is_number() || (value.is_string() && !value.get<std::string>().empty())) {
      model.erase(option);
    }
  }
  model.update(options);
}

}  // namespace

json stages_in(const json& stage, const char* list) {
  if (stage.is_null()) return json::array();
  return member(stage, "type") == "Sequence" ? stage.at(list) : json::array({stage});
}

void set_llama_stages(json& stages, bool adds_prefix_space, bool is_legacy) {
  set_bpe_options(stages.at("model"), {{"fuse_unk", true}, {"byte_fallback", true}});
  const char* prepend_scheme = is_legacy ? "always" : "first";
  stages["normalizer"] = nullptr;
  stages["pre_tokenizer"] = metaspace_stage(adds_prefix_space ? prepend_scheme : "never", false);
  stages["decoder"] = byte_fallback_decoder(adds_prefix_space);
}

void set_gemma_stages(json& stages, const std::string& unknown_token) {
  set_bpe_options(stages.at("model"), {{"fuse_unk", true}, {"byte_fallback", true}, {"unk_token", unknown_token}});
  stages["normalizer"] = replace_stage(" ", space_mark);
  stages["pre_tokenizer"] = {
      {"type", "Split"}, {"pattern", {{"String", " "}}}, {"behavior", "MergedWithPrevious"}, {"invert", false}};
  stages["decoder"] = byte_fallback_decoder(false);
}

void set_qwen2_stages(json& stages, bool adds_prefix_space) {
  set_bpe_options(stages.at("model"), json::object());
  const json words = {
      {"type", "Split"}, {"pattern", {{"Regex", qwen2_pattern}}}, {"behavior", "Isolated"}, {"invert", false}};
  json bytes = {{"type", "ByteLevel"}, {"trim_offsets", true}};
  for (const json& stage : stages_in(member(stages, "pre_tokenizer"), "pretokenizers")) {
    if (member(stage, "type") == "ByteLevel") bytes = stage;
  }
  bytes.update({{"add_prefix_space", adds_prefix_space}, {"use_regex", false}});
  stages["normalizer"] = {{"type", "NFC"}};
  stages["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", json::array({words, bytes})}};
  if (member(member(stages, "decoder"), "type") != "ByteLevel") stages["decoder"] = bytes;
}

void set_unigram_stages(json& stages, int unknown_id, bool adds_prefix_space) {
  json& model = stages.at("model");
  if (!model.at("vocab").is_array()) throw BadValue("a class for Unigram, but another model in tokenizer.json");
  model.update({{"type", "Unigram"}, {"unk_id", unknown_id}, {"byte_fallback", false}});
  json charsmap;
  for (const json& stage : stages_in(member(stages, "normalizer"), "normalizers")) {
    if (charsmap.is_null() && member(stage, "type") == "Precompiled") charsmap = stage;
  }
  const json metaspace = metaspace_stage(adds_prefix_space ? "always" : "never", true);
  stages["normalizer"] = std::move(charsmap);
  stages["pre_tokenizer"] = {{"type", "Sequence"},
                             {"pretokenizers", json::array({{{"type", "WhitespaceSplit"}}, metaspace})}};
  stages["decoder"] = metaspace;
}

}  // namespace trainctl
