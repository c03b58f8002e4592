#include "train/text_sample.h"

#include "base/encoding.h"
#include "base/json_text.h"
#include "base/terminal.h"
#include "base/text.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

void print_row(const Tensor& ids, const Tensor& targets, const Tokenizer& tokenizer) {
  std::vector<std::pair<bool, std::string>> spans;
  const auto add = [&](bool is_learnt, std::int64_t id) {
    if (spans.empty() || spans.back().first != is_learnt) spans.emplace_back(is_learnt, "");
    if (id < tokenizer.size()) spans.back().second += tokenizer.bytes_of(static_cast<TokenId>(id));
  };
  const auto given = ids.accessor<std::int64_t, 1>();
  const auto next = targets.accessor<std::int64_t, 1>();
  add(false, given[0]);
  for (std::int64_t position = 0; position < next.size(0); ++position) {
    if (next[position] != ignored_target) {
      add(true, next[position]);
    } else if (position + 1 < given.size(0)) {
      add(false, given[position + 1]);
    }
  }
  if (!spans.back().first) spans.pop_back();  // Padding.
  for (const auto& [is_learnt, text] : spans) {
    print_line(Stream::err, cat(is_learnt ? "  learnt " : "  given  ", compact_json(valid_utf8(text))));
  }
}

/// Each token, with its tag if it has one.
void print_tokens(const Tensor& ids, const Tensor& tags, const DataInfo& info) {
  const Tokenizer& tokenizer = *info.text.tokenizer;
  std::vector<std::string> tokens;
  for (std::int64_t position = 0; position < ids.size(0); ++position) {
    const auto id = static_cast<TokenId>(ids[position].item<std::int64_t>());
    const auto tag = tags.defined() ? tags[position].item<std::int64_t>() : ignored_target;
    if (id == tokenizer.special().padding && id != tokenizer.special().end) continue;
    tokens.push_back(cat(trim(tokenizer.bytes_of(id)), tag == ignored_target ? "" : '/' + info.target.name_of(tag)));
  }
  print_line(Stream::err, "  " + in_quotes(valid_utf8(join(tokens, " "))));
}

}  // namespace

void print_text_sample(const Dataset& data) {
  const DataInfo& info = data.info();
  const bool has_tags = info.target.kind == TargetKind::tags;
  if (has_tags || info.text.sentences) {
    const Batch batch = data.gather(std::vector<std::int64_t>{0}, RandomKey());
    print_line(Stream::err, "the first sample:");
    for (const Tensor& ids : batch.inputs[0].flatten(0, -2).unbind()) {
      print_tokens(ids, has_tags ? batch.targets[0] : Tensor(), info);
    }
  }
  if (info.target.kind != TargetKind::next_tokens || !info.text.tokenizer) return;
  const Batch batch = data.gather(std::vector<std::int64_t>{0}, std::nullopt);
  const Tensor ids = batch.inputs[0].flatten(0, -2);
  const Tensor targets = batch.targets.flatten(0, -2);
  for (std::int64_t row = 0; row < ids.size(0); ++row) {
    const std::string_view side = row == 0 ? ", chosen" : ", rejected";
    print_line(Stream::err, cat("the first sample", ids.size(0) == 2 ? side : "", ':'));
    print_row(ids[row], targets[row], *info.text.tokenizer);
  }
}

}  // namespace trainctl
