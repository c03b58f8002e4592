#include "data/text/token_dataset.h"

#include <ATen/ops/full.h>
#include <ATen/ops/zeros.h>

#include "base/error.h"
#include "base/permutation.h"

namespace trainctl {
namespace {

bool is_real(const TokenRow& row, std::size_t position) {
  return position >= row.is_padding.size() || !row.is_padding[position];
}

template <class T>
T* row_in(const Tensor& matrix, std::size_t row) {
  return matrix.data_ptr<T>() + (static_cast<std::int64_t>(row) * matrix.size(1));
}

void write_targets(const TokenRow& row, std::size_t shift, std::span<std::int64_t> targets) {
  const TokenIds& labels = row.labels.empty() ? row.ids : row.labels;
  for (std::size_t position = 0; position < targets.size() && position + shift < labels.size(); ++position) {
    if (is_real(row, position) && is_real(row, position + shift)) targets[position] = labels[position + shift];
  }
}

}  // namespace

Batch collate(const std::vector<TokenRow>& rows, const DataInfo& info, bool pads_to_longest) {
  const TargetKind kind = info.target.kind;
  std::int64_t width = pads_to_longest ? 1 : info.input_shape[0];
  for (const TokenRow& own : rows) width = std::clamp(std::ssize(own.ids), width, info.input_shape[0]);
  const std::array shape = {std::ssize(rows), width};
  const TokenId padding = info.text.tokenizer ? info.text.tokenizer->special().padding.value_or(0) : 0;
  Batch batch{.inputs = {at::full(shape, padding, at::kLong)}};
  if (info.target.is_for_each_token()) batch.targets = at::full(shape, ignored_target, at::kLong);
  const Tensor attended = at::zeros(shape, at::kBool);
  const Tensor types = at::zeros(shape, at::kLong);
  const auto columns = static_cast<std::size_t>(width);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const TokenRow& own = rows[i];
    const std::size_t count = std::min(own.ids.size(), columns);
    std::copy_n(own.ids.begin(), count, row_in<std::int64_t>(batch.inputs[0], i));
    std::copy_n(own.types.begin(), std::min(own.types.size(), count), row_in<std::int64_t>(types, i));
    for (std::size_t position = 0; position < count; ++position) {
      row_in<bool>(attended, i)[position] = is_real(own, position);
    }
    if (info.target.is_for_each_token()) {
      write_targets(own, kind == TargetKind::next_tokens ? 1 : 0, {row_in<std::int64_t>(batch.targets, i), columns});
    }

    // Padding at the end is behind every position that predicts the next token.
    const bool has_gaps = std::ranges::count(own.is_padding, true) > 0;
    if (pads_to_longest && (has_gaps || count < columns)) batch.side["is_token"] = attended;
    if (has_gaps || (count < columns && kind != TargetKind::next_tokens)) batch.side["attention_mask"] = attended;
    if (std::ranges::any_of(own.types, [](TokenId type) { return type != 0; })) batch.side["token_type_ids"] = types;
  }
  return batch;
}

Batch TokenDataset::gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const {
  std::vector<TokenRow> rows;
  for (const std::int64_t index : indices) {
    TokenRow& own = rows.emplace_back(row(index));
    require_known_ids(own);
    if (info_.target.kind == TargetKind::masked_tokens && batching_.mask_probability > 0) {
      mask(own, augmentation.value_or(batching_.key).with(index));
    }
  }
  release();
  return collate(rows, info_, batching_.pads_to_longest);
}

std::int64_t TokenDataset::count_tokens(std::span<const std::int64_t> indices) const {
  std::int64_t count = 0;
  for (const std::int64_t index : indices) {
    const TokenRow own = row(index);
    count += std::min(std::ssize(own.ids), length()) - std::ranges::count(own.is_padding, true);
  }
  return count;
}

SampleOrder TokenDataset::shuffled(std::int64_t count, RandomKey key) const { return Permutation(count, key); }

/// Of the tokens chosen, 80% become the mask, 10% a random token, and 10% stay (Devlin and others, 2019).
void TokenDataset::mask(TokenRow& row, RandomKey key) const {
  row.labels.assign(row.ids.size(), ignored_target);
  for (std::size_t position = 0; position < row.ids.size(); ++position) {
    TokenId& id = row.ids[position];
    const auto first_draw = static_cast<std::int64_t>(3 * position);
    if (tokenizer().is_special(id) || !is_real(row, position) ||
        key.uniform(first_draw) >= batching_.mask_probability) {
      continue;
    }
    row.labels[position] = id;
    const float fate = key.uniform(first_draw + 1);
    if (fate < 0.9F) {
      id = fate < 0.8F ? tokenizer().special().mask.value()
                       : static_cast<TokenId>(key.below(first_draw + 2, tokenizer().size()));
    }
  }
}

void TokenDataset::require_known_ids(const TokenRow& row) const {
  const std::int64_t vocabulary = info_.inputs[0].vocabulary;
  for (const TokenIds* ids : {&row.ids, &row.labels}) {
    for (const TokenId id : *ids) {
      if ((id >= 0 && id < vocabulary) || (id == ignored_target && ids == &row.labels)) continue;
      throw Error(ExitCode::bad_data, batching_.source, ": holds the id ", id, ", but the vocabulary has ",
                  with_commas(vocabulary), " tokens; name the tokenizer that it was made with");
    }
  }
}

TokenIds prompt_tokens(const Tokenizer& tokenizer, std::string_view text, const std::string& place) {
  Encoding encoding{.ids = tokenizer.opening()};
  tokenizer.encode(text, encoding);
  tokenizer.drop_repeated_opening(encoding.ids, 0);
  if (encoding.unknown_characters > 0) {
    throw Error(ExitCode::bad_data, place, ": has the character ", in_quotes(encoding.first_unknown),
                ", which the training text did not have; leave it out");
  }
  if (!encoding.ids.empty()) return std::move(encoding.ids);
  // What comes before a document in training.
  if (tokenizer.special().end) return {*tokenizer.special().end};
  const TokenIds line_end = tokenizer.encode("\n");
  return line_end.empty() ? TokenIds{0} : line_end;
}

}  // namespace trainctl
