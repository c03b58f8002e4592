#include "data/text/text_info.h"

#include "text/tokenizer/tokenizer_sources.h"

namespace trainctl {
namespace {

TokenizerPtr synthetic_tokenizer(TargetKind targets) {
  if (targets == TargetKind::next_tokens) return byte_tokenizer();
  std::vector<std::string> words = {"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"};
  while (words.size() < 256) words.push_back(cat(words.size()));
  return word_piece_tokenizer(words, "the synthetic tokenizer");
}

TokenizerPtr tokenizer_named(const std::string& name, const TextRequest& request) {
  if (request.is_synthetic) return synthetic_tokenizer(request.targets);
  if (name == "bytes") return byte_tokenizer();
  if (name != "chars") return load_tokenizer(name);
  if (!request.characters) {
    throw BadKey(request.tokenizer_key, "chars needs text to take its characters from; name another tokenizer");
  }
  return character_tokenizer(request.characters());
}

TextInfo choose_tokenizer(const TextRequest& request, const Opening& opening) {
  const DataInfo* fitted = opening.fitted_for(DataKind::text);
  const std::string& models = opening.needs.tokenizer;
  std::string name = request.tokenizer.value_or(models.empty() ? "bytes" : models);
  const bool takes_new_characters = opening.refits_targets && name == "chars" && request.targets != TargetKind::classes;
  if (fitted != nullptr && !takes_new_characters &&
      (request.is_synthetic || !request.tokenizer || name == fitted->text.tokenizer_name)) {
    return fitted->text;
  }
  if (request.is_synthetic) name = synthetic_tokenizer_name;

  TextInfo text{.tokenizer_name = name, .tokenizer = tokenizer_named(name, request)};
  const TokenizerPtr known = fitted != nullptr && !opening.refits_targets ? fitted->text.tokenizer : nullptr;
  if (known && !have_same_stages(*known, *text.tokenizer)) {
    throw BadKey(request.tokenizer_key, "the model is trained with the tokenizer ", fitted->text.tokenizer_name,
                 "; leave this key out, or give the model new embeddings with load_ignore_keys");
  }
  if (known) text.tokenizer = known;
  return text;
}

std::int64_t usual_length(const Opening& opening) {
  constexpr std::int64_t without_limit = 256;
  constexpr std::int64_t longest = 1024;
  if (const DataInfo* fitted = opening.fitted_for(DataKind::text)) return fitted->input_shape[0];
  const ModelNeeds& needs = opening.needs;
  if (!needs.is_for_text) return without_limit;
  return std::min(needs.usual_length > 0 ? needs.usual_length : needs.positions, longest);
}

}  // namespace

DataInfo text_info(const TextRequest& request, const Opening& opening) {
  DataInfo info{.input_shape = {request.length.value_or(usual_length(opening))}, .kind = DataKind::text};
  info.text = choose_tokenizer(request, opening);
  info.target.kind = request.targets;
  info.text.columns.clear();
  info.text.sentences.reset();
  const TokenizerPtr& tokenizer = info.text.tokenizer;
  if (!tokenizer) {
    throw BadKey(request.tokenizer_key,
                 "missing; the model is trained on ids alone, so name the tokenizer that gave them");
  }
  if (request.targets == TargetKind::masked_tokens && !tokenizer->special().mask) {
    throw BadKey(request.tokenizer_key, info.text.tokenizer_name,
                 " has no mask token; name a tokenizer like bert-base-uncased");
  }
  if (request.targets == TargetKind::classes && !request.length && opening.fitted_for(DataKind::text) == nullptr) {
    info.input_shape[0] = std::min(info.input_shape[0], tokenizer->max_length().value_or(info.input_shape[0]));
  }
  set_vocabulary(info, tokenizer->size());
  return info;
}

void set_vocabulary(DataInfo& info, std::int64_t size) {
  info.inputs = {{"input_ids", info.input_shape, true, size}};
  if (!info.target.has_tokens()) return;
  info.target.num_classes = size;
  info.target.shape = info.input_shape;
}

}  // namespace trainctl
