#include "data/tagged/tagged_windows.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "base/log.h"
#include "base/signals.h"
#include "data/split/text_keys.h"
#include "data/table/row_keys.h"
#include "io/files/digest.h"

namespace trainctl {
namespace {

std::int64_t room_for_text(const DataInfo& info) {
  const Tokenizer& tokenizer = *info.text.tokenizer;
  return info.input_shape[0] - std::ssize(tokenizer.opening()) - std::ssize(tokenizer.closing());
}

LabelTokens labelled_tokens(const TargetInfo& target) {
  const std::string name = target.noted("label_tokens");
  if (name == "first") return LabelTokens::first;
  return name == "all" ? LabelTokens::all : LabelTokens::words;
}

std::int64_t stride_of(const DataInfo& info) {
  const std::int64_t room = room_for_text(info);
  return std::min(info.target.noted_number("stride").value_or(room / 4), room / 2);
}

class TaggedWindows : public Dataset {
 public:
  TaggedWindows(std::vector<TaggedDocument> documents, DataInfo info, TokenBatching batching)
      : info_(std::move(info)), batching_(std::move(batching)) {
    const TagSet tags(info_.target.names);
    std::int64_t offset = 0;
    std::int64_t number = 1;
    for (TaggedDocument& document : documents) {
      throw_if_stop_requested();
      AlignedDocument aligned = align_tags(document, *info_.text.tokenizer, tags, labelled_tokens(info_.target));
      const Text& text =
          texts_.emplace_back(Text{std::move(document), std::move(aligned), offset, number, windows_.size()});
      offset += std::ssize(text.document.text);
      number += std::ssize(text.aligned.words) + 1;
      cut_last_text();
    }
  }

  std::int64_t size() const override { return std::ssize(windows_); }
  const DataInfo& info() const final { return info_; }
  std::int64_t label(std::int64_t /*index*/) const final { return 0; }
  std::string origin(std::int64_t index) const final {
    return fs::path(texts_[windows_.at(static_cast<std::size_t>(index)).text].document.place).filename();
  }

  DataIdentity identify() const final {
    constexpr std::size_t longest_stock_phrase = 24;
    constexpr std::size_t least_articles = 20;  // Fewer could not be split in proportion.
    DataIdentity identity;
    std::vector<std::uint64_t> articles(texts_.back().document.article + 1);
    for (const Text& text : texts_) {
      const SampleKey key = key_of_texts({&text.document.text, 1});
      const auto windows = static_cast<std::size_t>(text.windows);
      identity.keys.insert(identity.keys.end(), windows, key);
      identity.targets.insert(identity.targets.end(), windows, hash_of_entities(text.document));
      articles[text.document.article] = hash_with(articles[text.document.article], key.inputs);
    }
    identity.fingerprint = hex(hash_of_samples(identity));
    mark_repeats_common(identity, [&](std::size_t index) {
      const Text& text = texts_[windows_[index].text];
      return text.windows == 1 && text.document.text.size() <= longest_stock_phrase;
    });
    if (articles.size() <= least_articles) return identity;
    for (const Window& window : windows_) identity.groups.push_back(articles[texts_[window.text].document.article]);
    return identity;
  }

  std::int64_t count_tokens(std::span<const std::int64_t> indices) const override {
    std::int64_t count = std::ssize(indices) * (info_.input_shape[0] - room_for_text(info_));
    for (const std::int64_t index : indices) count += window(index).end - window(index).begin;
    return count;
  }

  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> /*augmentation*/) const override {
    std::vector<TokenRow> rows(indices.size());
    std::ranges::transform(indices, rows.begin(), [&](std::int64_t index) { return row_of(window(index)); });
    Batch batch = collate(rows, info_, batching_.pads_to_longest);
    add_words(indices, batch);
    add_entities(indices, batch);
    return batch;
  }

  void report_alignment() const;

 protected:
  struct Text {
    TaggedDocument document;
    AlignedDocument aligned;
    std::int64_t offset = 0;
    std::int64_t first_number = 0;
    std::size_t first_window = 0;
    std::int64_t windows = 0;
  };

  const std::vector<Text>& texts() const { return texts_; }

 private:
  /// In tokens. It answers for those from `own_begin` to `own_end`.
  struct Window {
    std::size_t text = 0;
    std::int64_t begin = 0;
    std::int64_t end = 0;
    std::int64_t own_begin = 0;
    std::int64_t own_end = 0;
  };

  const Window& window(std::int64_t index) const { return windows_[static_cast<std::size_t>(index)]; }

  static auto first_word_from(const Text& text, std::int64_t token) {
    return std::ranges::lower_bound(text.aligned.words, token, {}, &Word::token);
  }

  void cut_last_text() {
    Text& text = texts_.back();
    const std::int64_t tokens = std::ssize(text.aligned.ids);
    const std::int64_t room = room_for_text(info_);
    const std::int64_t stride = stride_of(info_);
    for (Window next{.text = texts_.size() - 1};;) {
      next.end = next.own_end = std::min(next.begin + room, tokens);
      Window& own = windows_.emplace_back(next);
      ++text.windows;
      if (own.end == tokens) return;
      // The next one starts with a word, if one starts in the first half of the overlap.
      next.begin = own.end - stride;
      const auto word = first_word_from(text, next.begin);
      if (word != text.aligned.words.end() && word->token <= own.end - (stride / 2)) next.begin = word->token;
      next.own_begin = own.own_end = (next.begin + own.end) / 2;
    }
  }

  TokenRow row_of(const Window& own) const {
    const AlignedDocument& aligned = texts_[own.text].aligned;
    TokenRow row{info_.text.tokenizer->opening()};
    row.labels.assign(row.ids.size() + static_cast<std::size_t>(own.own_begin - own.begin), ignored_target);
    row.labels.insert(row.labels.end(), aligned.labels.begin() + own.own_begin, aligned.labels.begin() + own.own_end);
    row.ids.insert(row.ids.end(), aligned.ids.begin() + own.begin, aligned.ids.begin() + own.end);
    std::ranges::copy(info_.text.tokenizer->closing(), std::back_inserter(row.ids));
    return row;
  }

  void add_words(std::span<const std::int64_t> indices, Batch& batch) const {
    for (const char* name : {word_numbers, word_begins, word_ends}) batch.side[name] = at::zeros_like(batch.inputs[0]);
    auto numbers = batch.side[word_numbers].accessor<std::int64_t, 2>();
    auto begins = batch.side[word_begins].accessor<std::int64_t, 2>();
    auto ends = batch.side[word_ends].accessor<std::int64_t, 2>();
    const std::int64_t opening = std::ssize(info_.text.tokenizer->opening());
    for (std::int64_t row = 0; const std::int64_t index : indices) {
      const Window& own = window(index);
      const Text& text = texts_[own.text];
      for (auto word = first_word_from(text, own.own_begin), last = first_word_from(text, own.own_end); word != last;
           ++word) {
        const std::int64_t position = opening + word->token - own.begin;
        numbers[row][position] = text.first_number + (word - text.aligned.words.begin());
        begins[row][position] = text.offset + word->begin;
        ends[row][position] = text.offset + word->end;
      }
      ++row;
    }
  }

  std::span<const Entity> entities_of(const Window& own) const {
    const Text& text = texts_[own.text];
    const std::vector<Entity>& entities = text.document.entities;
    const auto first_from = [&](std::int64_t token) {
      const auto word = first_word_from(text, token);
      if (word == text.aligned.words.end()) return entities.end();
      return std::ranges::lower_bound(entities, word->begin, {}, &Entity::begin);
    };
    return {own.begin == 0 ? entities.begin() : first_from(own.own_begin), first_from(own.own_end)};
  }

  void add_entities(std::span<const std::int64_t> indices, Batch& batch) const {
    std::int64_t most = 1;
    for (const std::int64_t index : indices) most = std::max(most, std::ssize(entities_of(window(index))));
    const Tensor& all = batch.side[true_entities] = at::zeros({std::ssize(indices), most, 3}, at::kLong);
    for (std::int64_t row = 0; const std::int64_t index : indices) {
      const std::int64_t offset = texts_[window(index).text].offset;
      std::int64_t* out = all.data_ptr<std::int64_t>() + (row++ * most * 3);
      for (const Entity& entity : entities_of(window(index))) {
        out = std::ranges::copy(std::array{offset + entity.begin, offset + entity.end, entity.type}, out).out;
      }
    }
  }

  /// By their names, so that it does not depend on the order of the tags.
  std::uint64_t hash_of_entities(const TaggedDocument& document) const {
    std::string all;
    for (const Entity& entity : document.entities) {
      all += cat(entity.begin, ' ', entity.end, ' ', types_[static_cast<std::size_t>(entity.type)], '\n');
    }
    return xxh3_bits(all);
  }

  DataInfo info_;
  TokenBatching batching_;
  std::vector<std::string> types_ = TagSet(info_.target.names).types();
  std::vector<Text> texts_;
  std::vector<Window> windows_;
};

/// Many spans that cut through words are a sign of offsets that count something else.
void TaggedWindows::report_alignment() const {
  constexpr std::int64_t one_in = 10;
  std::int64_t entities = 0;
  std::int64_t misaligned = 0;
  for (const Text& text : texts_) {
    entities += std::ssize(text.document.entities);
    misaligned += std::ssize(text.aligned.misaligned);
  }
  const auto first = std::ranges::find_if(texts_, [](const Text& text) { return !text.aligned.misaligned.empty(); });
  if (first == texts_.end()) return;
  const Entity& entity = first->aligned.misaligned[0];
  const std::string& whole = first->document.text;
  const std::string cause = cat(first->document.place, ": ", with_commas(misaligned), " of ", with_commas(entities),
                                " entities do not start and end with a word of the tokenizer, such as ",
                                in_quotes({whole.begin() + entity.begin, whole.begin() + entity.end}), " here");
  const bool may_be_shifted = first->document.words.empty() && labelled_tokens(info_.target) != LabelTokens::all;
  if (may_be_shifted && misaligned > 2 && one_in * misaligned > entities) {
    throw Error(ExitCode::bad_data, cause,
                "; make the offsets those of Python's text[start:end], or if they are, set label_tokens: all");
  }
  log::warning(cause, "; they are learnt as the words that they touch, and are scored as missed");
}

class TextsToTag final : public TaggedWindows {
 public:
  using TaggedWindows::TaggedWindows;

  std::int64_t size() const override { return std::ssize(texts()); }
  std::int64_t count_tokens(std::span<const std::int64_t> /*indices*/) const override { return 0; }

  /// The indices follow each other.
  Batch gather(std::span<const std::int64_t> indices, std::optional<RandomKey> augmentation) const override {
    std::vector<std::int64_t> windows;
    std::vector<std::int64_t> offsets;
    std::string bytes;
    for (const std::int64_t index : indices) {
      const Text& text = texts()[static_cast<std::size_t>(index)];
      for (std::int64_t i = 0; i < text.windows; ++i) {
        windows.push_back(static_cast<std::int64_t>(text.first_window) + i);
      }
      offsets.push_back(text.offset);
      bytes += text.document.text;
    }
    offsets.push_back(offsets[0] + std::ssize(bytes));
    Batch batch = TaggedWindows::gather(windows, augmentation);
    batch.targets.reset();
    batch.side[text_bytes] = at::from_blob(bytes.data(), {std::ssize(bytes)}, at::kByte).clone();
    batch.side[text_offsets] = at::from_blob(offsets.data(), {std::ssize(offsets)}, at::kLong).clone();
    return batch;
  }
};

}  // namespace

TargetInfo tag_targets(std::vector<std::string> names, const DataInfo& texts) {
  return {.kind = TargetKind::tags,
          .num_classes = std::ssize(names),
          .names = std::move(names),
          .shape = texts.input_shape,
          .objective = std::string(tagging_objective)};
}

void note_windows(DataInfo& info, std::optional<LabelTokens> labelled, std::optional<std::int64_t> stride) {
  const std::int64_t room = room_for_text(info);
  if (room < 1) throw BadKey("seq_len", "leaves no room for text beside the tokenizer's own tokens; raise it");
  if (stride > room / 2) throw BadKey("stride", "is over half of a window's ", room, " tokens of text; lower it");
  info.target.notation["stride"] = cat(stride.value_or(stride_of(info)));
  info.target.notation["label_tokens"] =
      Codec<LabelTokens>::write(labelled.value_or(labelled_tokens(info.target))).text;
}

DatasetPtr tagged_windows(TaggedCorpus corpus, DataInfo info, TokenBatching batching) {
  const std::string source = batching.source;
  const std::int64_t texts = std::ssize(corpus.documents);
  auto windows = std::make_shared<TaggedWindows>(std::move(corpus.documents), std::move(info), std::move(batching));
  windows->report_alignment();
  const TagSet tags(windows->info().target.names);
  log::info(source, ": ", counted(texts, "text"),
            windows->size() > texts ? " in " + counted(windows->size(), "window") : "", ", with the types ",
            few_of(tags.types(), 12));
  return windows;
}

DatasetPtr texts_to_tag(std::vector<std::string> texts, DataInfo info, TokenBatching batching) {
  note_windows(info, std::nullopt, std::nullopt);
  std::vector<TaggedDocument> documents(texts.size());
  for (std::size_t i = 0; i < texts.size(); ++i) documents[i].text = std::move(texts[i]);
  return std::make_shared<TextsToTag>(std::move(documents), std::move(info), std::move(batching));
}

}  // namespace trainctl
