#include "data/published/c4.h"

#include <format>
#include <mutex>

#include "base/permutation.h"
#include "data/text/text_info.h"
#include "data/text/token_dataset.h"
#include "io/files/gzip.h"
#include "remote/confinement.h"
#include "text/corpus/corpus_tokens.h"

namespace trainctl {
namespace {

struct ShardSource {
  std::function<fs::path()> fetch;
  /// Of the start of a local file's text, or of a name on the Hub. Shards are too many to read before they are needed.
  std::string fingerprint;
};

std::vector<ShardSource> shards_on_hub(const std::string& split) {
  constexpr std::int64_t retries = 10;  // Five minutes. A failure would end a long run.
  const int count = split == "train" ? 1024 : 8;
  const auto five_digits = [](int number) { return std::format("{:05}", number); };
  std::vector<ShardSource> shards;
  shards.reserve(static_cast<std::size_t>(count));
  for (int number = 0; number < count; ++number) {
    const std::string name = cat("en/c4-", split, '.', five_digits(number), "-of-", five_digits(count), ".json.gz");
    shards.push_back({[name] { return hub_dataset_file("allenai/c4", name, retries); }, name});
  }
  return shards;
}

std::vector<ShardSource> shards_in_folder(const fs::path& datadir, const std::string& split) {
  const fs::path folder = path_exists(datadir / "en") ? datadir / "en" : datadir;
  std::vector<ShardSource> shards;
  for (const fs::path& file : list_text_files(folder)) {
    if (is_named_like_records(file) && file.lexically_relative(folder).native().find(split) != std::string::npos) {
      shards.push_back({[file] { return file; }, xxh3(GzipSource(file).take(1U << 16U))});
    }
  }
  if (shards.empty()) {
    throw Error(ExitCode::bad_data, folder, ": has no file like c4-", split, ".00000.json.gz; check datadir");
  }
  return shards;
}

/// Rows of shard after shard, and from the start again once all are used.
class ShardStream final : public TokenDataset {
 public:
  ShardStream(const C4Data& settings, std::vector<ShardSource> sources, DataInfo info, TokenBatching batching,
              bool may_repeat)
      : TokenDataset(std::move(info), std::move(batching)),
        size_(settings.num_samples),
        buffer_(settings.shuffle_buffer_size),
        joins_(settings.group_method == GroupMethod::concat),
        may_repeat_(may_repeat),
        sources_(std::move(sources)) {
    locate(0);
  }

  std::int64_t size() const override { return size_; }

  DataIdentity identify() const override {
    std::vector<std::string> shards(sources_.size());
    std::ranges::transform(sources_, shards.begin(), &ShardSource::fingerprint);
    const std::scoped_lock lock(mutex_);
    const std::string rows =
        cat(size_, ' ', length(), ' ', joins_ ? "joined" : "cut", shards_[0].tokens->fingerprint());
    const std::string fingerprint = xxh3(rows + join(shards, " "));
    std::ranges::sort(shards);
    return {.fingerprint = fingerprint, .subject = xxh3(join(shards, " "))};
  }

  SampleOrder shuffled(std::int64_t count, RandomKey key) const override {
    return [count, key, buffer = buffer_](std::int64_t position) {
      const std::int64_t start = position - (position % buffer);
      return start + Permutation(std::min(buffer, count - start), key.with(start))(position - start);
    };
  }

 private:
  struct Shard {
    std::int64_t first_row;
    std::shared_ptr<const TokenFile> tokens;
  };

  /// The shard that has this row, and the row's number in it.
  std::pair<const TokenFile*, std::int64_t> locate(std::int64_t index) const {
    const std::scoped_lock lock(mutex_);
    while (index >= rows_ && shards_.size() < sources_.size()) {
      const DocumentLayout layout =
          joins_ ? DocumentLayout{tokenizer().opening(), tokenizer().closing()} : DocumentLayout{.lists_records = true};
      const auto tokens = tokenise({.files = {sources_[shards_.size()].fetch()}, .field = "text"}, tokenizer(), layout);
      shards_.push_back({rows_, tokens});
      rows_ += joins_ ? tokens->size() / length() : tokens->records();
    }
    if (rows_ == 0) {
      throw Error(ExitCode::bad_data, batching().source, ": has too little text for one row; lower max_seq_len");
    }
    if (index >= rows_ && !may_repeat_) {
      throw Error(ExitCode::bad_recipe, batching().source, ": has only ", counted(rows_, "row"),
                  ", so those that val_fraction holds out would repeat trained ones; lower num_samples to that");
    }
    index %= rows_;
    const Shard& shard = *std::prev(std::ranges::upper_bound(shards_, index, {}, &Shard::first_row));
    return {shard.tokens.get(), index - shard.first_row};
  }

  TokenRow row(std::int64_t index) const override {
    const auto [tokens, number] = locate(index);
    const TokenRecord record =
        joins_ ? TokenRecord{number * length(), static_cast<std::int32_t>(length())} : tokens->record(number);
    TokenIds ids = tokens->read(record.begin, std::min<std::int64_t>(record.length, length()));
    tokens->release();
    return {joins_ ? std::move(ids) : tokenizer().frame({ids}, length()).ids};
  }

  std::int64_t size_;
  std::int64_t buffer_;
  bool joins_;
  bool may_repeat_;
  std::vector<ShardSource> sources_;
  mutable std::mutex mutex_;
  mutable std::vector<Shard> shards_;
  mutable std::int64_t rows_ = 0;
};

}  // namespace

void C4Data::describe(Fields& f) {
  f.required("num_samples", num_samples, "Rows in an epoch. The text repeats if it has fewer.",
             {.min = 1, .max = 1e15});
  f.required("max_seq_len", max_seq_len, "Tokens in a row.", {.min = 1, .max = 1e8});
  f.required("group_method", group_method,
             "A row is the start of one document, or documents are joined and cut into rows.");
  f("mlm", mlm, "Mask tokens, for bert. Otherwise each token predicts the next.");
  f("mlm_probability", mlm_probability, "The share that is masked.", {.above = 0, .max = 1});
  f("shuffle_buffer_size", shuffle_buffer_size, "Rows are shuffled among this many neighbours.",
    {.min = 1, .max = 1e15});
  f("seed", seed, "Decides the order of the shards, and the masks in evaluation.");
  f("datadir", datadir, "A folder of the shards, to read in place of the Hub's allenai/c4.");
  SplitText::describe(f);
}

void C4Data::resolve(Checker& check) {
  SplitText::resolve(check);
  if (split && split != "train" && split != "validation") {
    check.fail("split", *split, " is not an option; choose from train, validation");
  }
}

DatasetPtr C4Data::open(const Opening& opening) const {
  const DataInfo info =
      text_info({mlm ? TargetKind::masked_tokens : TargetKind::next_tokens, max_seq_len, tokenizer_name}, opening);
  std::vector<ShardSource> shards =
      opening.datadir ? shards_in_folder(*opening.datadir, split.value()) : shards_on_hub(split.value());
  if (shuffle.value()) {
    const std::vector<ShardSource> in_order = shards;
    const Permutation order(std::ssize(shards), RandomKey(seed));
    for (std::int64_t position = 0; position < std::ssize(shards); ++position) {
      shards.begin()[position] = in_order.begin()[order(position)];
    }
  }
  return std::make_shared<ShardStream>(
      *this, std::move(shards), info,
      TokenBatching{opening.datadir.value_or("c4"), opening.needs.pads_to_longest(), mlm_probability, RandomKey(seed)},
      !opening.split.holds_out());
}

}  // namespace trainctl
