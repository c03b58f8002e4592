#include "data/published/lm.h"

#include <cmath>

#include "base/permutation.h"
#include "data/text/synthetic_text.h"
#include "data/text/text_info.h"
#include "io/files/digest.h"
#include "io/files/json_tree.h"
#include "io/tabular/arrow_lists.h"

namespace trainctl {
namespace {

std::vector<fs::path> arrow_files(const fs::path& saved, const std::string& split) {
  const fs::path folder = path_exists(saved / "state.json") ? saved : saved / split;
  const fs::path state_file = folder / "state.json";
  if (!path_exists(state_file)) {
    const bool has_splits = path_exists(saved / "dataset_dict.json");
    throw Error(ExitCode::bad_data, saved,
                has_splits ? cat(": has no split ", split, "; name one of its folders in `split`")
                           : ": holds no saved data set; set datadir to a folder from save_to_disk");
  }
  const Node state = read_json_object(state_file, state_file);
  const Node* selection = state.find("_indices_data_files");
  const Node* listed = state.find("_data_files");
  if (listed == nullptr || listed->children.empty() || (selection != nullptr && !selection->children.empty())) {
    throw Error(ExitCode::bad_data, state_file,
                ": lists no files, or only a selection of their rows; save the data set again");
  }
  std::vector<fs::path> files;
  files.reserve(listed->children.size());
  for (const Node& entry : listed->children) files.push_back(folder / entry.nearest("filename").first->text);
  return files;
}

class SavedRows final : public TokenDataset {
 public:
  SavedRows(std::unique_ptr<ArrowLists> lists, std::int64_t size, DataInfo info, const TokenBatching& batching)
      : TokenDataset(std::move(info), batching),
        lists_(std::move(lists)),
        size_(size),
        order_(lists_->size(), batching.key) {}

  std::int64_t size() const override { return size_; }

  /// A corpus of this kind is too large to read twice, so some of its rows stand for it.
  DataIdentity identify() const override {
    constexpr std::int64_t most_rows = 4096;
    Xxh3 hash;
    hash.add(cat(size_, '/', lists_->size()));
    for (std::int64_t index = 0; index < size_; index += (size_ / most_rows) + 1) {
      const TokenRow own = row(index);
      hash.add(cat(join(own.ids, " "), '/', join(own.labels, " "), '\n'));
      if (index % 64 == 0) release();
    }
    return {.fingerprint = hex(hash.bits())};
  }

 private:
  TokenRow row(std::int64_t index) const override {
    const auto column = [&](const std::string& name) {
      const std::vector<std::int64_t> values = lists_->list(order_(index), name);
      TokenIds ids(values.size());
      std::ranges::transform(values, ids.begin(), [](std::int64_t value) {
        return std::in_range<TokenId>(value) ? static_cast<TokenId>(value) : -1;
      });
      return ids;
    };
    TokenRow own{column("input_ids"), column("labels"), column("token_type_ids")};
    for (const TokenId attends : column("attention_mask")) own.is_padding.push_back(attends == 0);
    if (!own.is_padding.empty()) own.is_padding.resize(own.ids.size());
    for (; !own.is_padding.empty() && own.is_padding.back(); own.ids.pop_back()) own.is_padding.pop_back();
    own.labels.resize(std::min(own.labels.size(), own.ids.size()));
    return own;
  }
  void release() const override { lists_->release(); }

  std::unique_ptr<ArrowLists> lists_;
  std::int64_t size_;
  Permutation order_;
};

}  // namespace

void LmData::describe(Fields& f) {
  f("datadir", datadirs, "One or more folders. Their rows are joined.");
  f.required("use_masked_lm", use_masked_lm, "Mask tokens, for bert. Otherwise each token predicts the next.");
  f("mlm_probability", mlm_probability, "The share that is masked.", {.min = 0, .max = 1});
  f("num_tokens", num_tokens, "Use rows for this many tokens; 0 uses all.", {.min = 0});
  f("subsample_ratio", subsample_ratio, "Use this share of the rows.", {.above = 0, .max = 1});
  f("seed", seed, "Decides one shuffle of all rows, before some are chosen, and the masks in evaluation.");
  f("max_seq_length", max_seq_length, "Tokens in a synthetic row. Saved rows keep their length.",
    {.min = 1, .max = 1e8});
  SplitText::describe(f);
  synthetic.describe(f);
}

void LmData::resolve(Checker& check) {
  SplitText::resolve(check);
  synthetic.resolve(check, false);
  if (num_tokens > 0 && subsample_ratio < 1) check.fail("num_tokens", "subsample_ratio is set too; remove one of them");
  if (use_masked_lm && mlm_probability == 0) check.fail("mlm_probability", "masks nothing; raise it");
}

std::int64_t LmData::rows_wanted(std::int64_t available, std::int64_t length) const {
  if (num_tokens == 0) return std::max<std::int64_t>(std::llrint(subsample_ratio * static_cast<double>(available)), 1);
  if (num_tokens % length != 0) {
    throw BadKey("num_tokens", "is no multiple of a row's ", length, " tokens; write ",
                 ((num_tokens / length) + 1) * length);
  }
  if (num_tokens / length > available && !synthetic.is_used) {
    throw BadKey("num_tokens", "is more than the ", with_commas(available * length),
                 " that there are; lower it, or write 0");
  }
  return num_tokens / length;
}

DatasetPtr LmData::open(const Opening& opening) const {
  TextRequest request{use_masked_lm ? TargetKind::masked_tokens : TargetKind::next_tokens, max_seq_length,
                      tokenizer_name};
  TokenBatching batching{"lm", opening.needs.pads_to_longest(), mlm_probability, RandomKey(seed)};
  if (synthetic.is_used) {
    request.is_synthetic = true;
    return make_synthetic_text(text_info(request, opening), batching,
                               rows_wanted(synthetic.unique_samples, max_seq_length), synthetic.unique_samples,
                               split.value());
  }
  const std::vector<fs::path> folders = opening.datadir ? std::vector{*opening.datadir} : datadirs;
  if (folders.empty()) throw BadKey("datadir", "missing; name a folder from save_to_disk, or set use_synthetic");
  std::vector<fs::path> files;
  for (const fs::path& folder : folders) {
    std::ranges::copy(arrow_files(folder, split.value()), std::back_inserter(files));
  }
  std::unique_ptr<ArrowLists> lists = open_arrow_lists(files, "input_ids");
  batching.source = join(folders, ", ");
  if (lists->longest() == 0) {
    throw Error(ExitCode::bad_data, batching.source, ": has no tokens; check how it was saved");
  }
  request.length = lists->longest();
  const std::int64_t rows = rows_wanted(lists->size(), lists->longest());
  return std::make_shared<SavedRows>(std::move(lists), rows, text_info(request, opening), batching);
}

}  // namespace trainctl
