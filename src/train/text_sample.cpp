#include "train/text_sample.h"

#include "base/encoding.h"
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
    print_line(Stream::err, cat(is_learnt ? "  learnt " : "  given  ", in_quotes(valid_utf8(text))));
  }
}

}  // namespace

void print_text_sample(const Dataset& data) {
  const DataInfo& info = data.info();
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
