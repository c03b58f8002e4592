#include "inference/decoder.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/full.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/signals.h"
#include "nn/transformer/scored_rows.h"

namespace trainctl {

Tensor Decoder::scores_at(const Tensor& ids, std::int64_t position, const NamedTensors& side,
                          AttentionCache* cache) const {
  throw_if_stop_requested();
  const Batch batch{.inputs = {ids}, .targets = at::full(ids.sizes(), ignored_target, at::kLong), .side = side};
  batch.targets.select(1, position).zero_();
  Context context = model_.context_for(batch, Mode::eval);
  context.cache = cache;
  const Tensor outputs = model_.root->forward(batch.inputs, context)[0];
  if (cache != nullptr) cache->length += ids.size(1);
  Tensor scores = scored_rows(outputs, batch.targets).to(at::kCPU, at::kFloat).contiguous();
  const std::span values(scores.const_data_ptr<float>(), static_cast<std::size_t>(scores.numel()));
  if (std::ranges::all_of(values, [](float score) { return std::isfinite(score); })) return scores;
  throw Error(ExitCode::bad_data, setup_.name, ": its scores are not finite; use another checkpoint");
}

Tensor Decoder::next_scores(const TokenIds& text) {
  // Once the window slides, every position changes, and nothing that was kept holds.
  const bool uses_cache = setup_.has_cache && std::ssize(text) <= window();
  if (text.size() <= cached_text_.size() || !std::equal(cached_text_.begin(), cached_text_.end(), text.begin())) {
    cache_ = {};
  }
  const std::int64_t first = uses_cache ? cache_.length : std::max<std::int64_t>(std::ssize(text) - window(), 0);
  const std::int64_t fresh = std::ssize(text) - first;
  const Tensor ids = at::full({1, setup_.has_cache ? fresh : window()}, 0, at::kLong);
  std::copy(text.begin() + first, text.end(), ids.data_ptr<std::int64_t>());
  if (uses_cache) cached_text_ = text;
  return scores_at(ids, fresh - 1, {}, uses_cache ? &cache_ : nullptr)[0];
}

void Decoder::add_token(Continuation& row, const Tensor& scores) const {
  // A vocabulary may be padded beyond the tokenizer's.
  const std::span known(scores.data_ptr<float>(),
                        static_cast<std::size_t>(std::min(scores.numel(), tokenizer_.size())));
  penalise_repeats(known, row.text, settings_.repetition_penalty);
  for (const std::int64_t token : settings_.suppressed_tokens) {
    if (token >= 0 && token < std::ssize(known)) known.begin()[token] = std::numeric_limits<float>::lowest();
  }
  const auto token = static_cast<TokenId>(sample_token(known, settings_.sampling, setup_.key.uniform(row.new_tokens)));
  std::string_view bytes = tokenizer_.bytes_of(token);
  if (setup_.is_chat && row.new_tokens == 0 && tokenizer_.strips_leading_space() && bytes.starts_with(' ')) {
    bytes.remove_prefix(1);
  }
  row.text.push_back(token);
  ++row.new_tokens;
  if (std::ranges::count(setup_.end_tokens, token) > 0 || !row.output.add(bytes)) {
    row.end = Continuation::End::stop;
  } else if (row.new_tokens >= settings_.max_new_tokens || (setup_.is_chat && std::ssize(row.text) > window())) {
    row.end = Continuation::End::length;
  }
  if (row.end != Continuation::End::none) row.output.finish();
}

void Decoder::complete(Continuation& row) {
  while (row.end == Continuation::End::none) add_token(row, next_scores(row.text));
}

void Decoder::complete_together(std::span<Continuation> rows) {
  std::int64_t longest = 0;
  for (const Continuation& row : rows) longest = std::max(longest, std::ssize(row.text));
  // The padding is on the left, so that all rows take their next token at the same position.
  Tensor ids = at::full({std::ssize(rows), longest}, 0, at::kLong);
  Tensor mask = at::full(ids.sizes(), false, at::kBool);
  for (std::int64_t index = 0; const Continuation& row : rows) {
    const std::int64_t padding = longest - std::ssize(row.text);
    std::ranges::copy(row.text, ids[index].data_ptr<std::int64_t>() + padding);
    mask[index++].slice(0, padding).fill_(true);
  }

  AttentionCache cache;
  const auto is_running = [](const Continuation& row) { return row.end == Continuation::End::none; };
  while (setup_.has_cache && mask.size(1) <= window() && std::ranges::count_if(rows, is_running) > 1) {
    const Tensor scores = scores_at(ids, ids.size(1) - 1, {{"attention_mask", mask}}, &cache);
    ids = at::full({std::ssize(rows), 1}, 0, at::kLong);
    for (std::int64_t index = 0; Continuation& row : rows) {
      if (is_running(row)) add_token(row, scores[index]);
      ids.data_ptr<std::int64_t>()[index++] = row.text.back();
    }
    mask = at::constant_pad_nd(mask, {0, 1}, true);
  }
  cache = {};
  for (Continuation& row : rows) complete(row);
}

}  // namespace trainctl
