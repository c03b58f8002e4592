#include "text/corpus/corpus_tokens.h"

#include <future>
#include <utility>

#include "base/machine.h"
#include "base/signals.h"
#include "base/terminal.h"
#include "text/corpus/token_cache.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

struct Encoded {
  Encoding encoding;
  std::vector<TokenRecord> records;
};

/// A chat template writes a line end after its end token.
bool has_its_end(const Passage& passage, const Tokenizer& tokenizer, const DocumentLayout& layout) {
  return !tokenizer.is_of_format_1() && !layout.after.empty() && tokenizer.is_special(layout.after.back()) &&
         trim(passage.text).ends_with(tokenizer.bytes_of(layout.after.back()));
}

bool changes_no_token(const Tokenizer& tokenizer, std::string_view before, std::string_view after) {
  Encoding apart;
  tokenizer.encode(before, apart);
  tokenizer.encode(after, apart, TextPosition::continued);
  return apart.ids == tokenizer.encode(cat(before, after));
}

Encoded encode_passages(const std::vector<Passage>& passages, const Tokenizer& tokenizer,
                        const DocumentLayout& layout) {
  Encoded result;
  TokenIds& ids = result.encoding.ids;
  for (const Passage& passage : passages) {
    const std::int64_t begin = std::ssize(ids);
    if (passage.starts_document) ids.insert(ids.end(), layout.before.begin(), layout.before.end());
    tokenizer.encode(passage.prompt, result.encoding);
    auto prompt_length = static_cast<std::int32_t>(std::ssize(ids) - begin);
    TextPosition position = passage.starts_document ? TextPosition::start : TextPosition::continued;
    if (!passage.prompt.empty() && prompt_length > 0) position = tokenizer.position_after(ids.back());
    tokenizer.encode(passage.text, result.encoding, position);
    const bool had_its_start = passage.starts_document && !layout.before.empty() &&
                               tokenizer.drop_repeated_opening(ids, static_cast<std::size_t>(begin));
    if (had_its_start && !passage.prompt.empty()) prompt_length -= static_cast<std::int32_t>(layout.before.size());
    if (passage.ends_document && !has_its_end(passage, tokenizer, layout)) {
      ids.insert(ids.end(), layout.after.begin(), layout.after.end());
    }
    if (layout.lists_records) {
      result.records.push_back({begin, static_cast<std::int32_t>(std::ssize(ids) - begin), prompt_length});
    }
  }
  result.encoding.known_words = {};
  return result;
}

/// Encodes portions of the corpus side by side, and writes them in their order.
class CorpusEncoder {
 public:
  CorpusEncoder(const Corpus& corpus, const Tokenizer& tokenizer, const DocumentLayout& layout, TokenWriter& writer)
      : corpus_(corpus), tokenizer_(tokenizer), layout_(layout), writer_(writer) {
    for (const fs::path& file : corpus.files) {
      bytes_on_disk_ += static_cast<double>(File::to_read(file, ExitCode::bad_data).size());
    }
  }

  void run() {
    constexpr std::size_t portion_bytes = 1U << 20U;
    constexpr int most_threads = 8;  // Each holds a portion and its tokens.
    const auto threads = static_cast<std::size_t>(std::min(usable_cores(), most_threads));
    std::size_t waiting_bytes = 0;
    const auto take = [&](Passage passage, const fs::path& file) {
      add_to_fingerprint(passage);
      waiting_bytes += passage.prompt.size() + passage.text.size() + sizeof passage;
      waiting_.push_back(std::move(passage));
      if (waiting_bytes < portion_bytes) return;
      if (running_.size() == threads) write_oldest();
      start();
      show_progress(file, std::exchange(waiting_bytes, 0));
    };
    writer_.warnings = read_corpus(corpus_, take, std::bind_front(changes_no_token, std::cref(tokenizer_)));
    start();
    while (!running_.empty()) write_oldest();
    if (unknown_characters_ > 0) {
      writer_.warnings.push_back(cat(corpus_.files[0], ": the tokenizer has no token for ",
                                     counted(unknown_characters_, "character"), ", such as ", in_quotes(first_unknown_),
                                     "; they are left out"));
    }
  }

 private:
  /// Where a document is cut into passages makes no difference. UTF-8 has neither of the two marks.
  void add_to_fingerprint(const Passage& passage) {
    Xxh3& hash = writer_.fingerprint;
    if (!passage.prompt.empty()) hash.add(passage.prompt + '\xfe');
    hash.add(passage.text);
    if (passage.ends_document) hash.add("\xff");
  }

  void start() {
    running_.push_back(std::async(std::launch::async, [this, passages = std::exchange(waiting_, {})] {
      return encode_passages(passages, tokenizer_, layout_);
    }));
  }

  void write_oldest() {
    const Encoded done = running_.front().get();
    running_.pop_front();
    for (const TokenRecord& record : done.records) writer_.add_record(record);
    writer_.write(done.encoding.ids);
    if (unknown_characters_ == 0) first_unknown_ = done.encoding.first_unknown;
    unknown_characters_ += done.encoding.unknown_characters;
  }

  void show_progress(const fs::path& file, std::size_t more_bytes) {
    throw_if_stop_requested();
    bytes_read_ += static_cast<double>(more_bytes);
    if (!progress_.is_due()) return;
    progress_.show(cat("tokenising ", file.filename()),
                   file.extension() == ".gz" ? 0 : std::min(bytes_read_ / bytes_on_disk_, 1.0),
                   fixed(bytes_read_ / 1e6, 0) + " MB");
  }

  const Corpus& corpus_;
  const Tokenizer& tokenizer_;
  const DocumentLayout& layout_;
  TokenWriter& writer_;
  ProgressLine progress_{Stream::err};
  double bytes_on_disk_ = 0;
  double bytes_read_ = 0;
  std::int64_t unknown_characters_ = 0;
  std::string first_unknown_;
  std::vector<Passage> waiting_;
  std::deque<std::future<Encoded>> running_;
};

}  // namespace

std::shared_ptr<const TokenFile> tokenise(const Corpus& corpus, const Tokenizer& tokenizer,
                                          const DocumentLayout& layout) {
  constexpr int rules = 4;  // Raised whenever the same text and settings come to give other tokens.
  std::string recipe = cat(rules, '\n', tokenizer.fingerprint(), '\n', join(layout.before, " "), '\n',
                           join(layout.after, " "), layout.lists_records ? "\nrecords" : "\n");
  for (const auto& setting : {corpus.field, corpus.prompt_field, corpus.encoding}) {
    recipe += setting ? in_quotes(*setting) : "-";
  }
  if (corpus.skips_false_labels) recipe += *corpus.skips_false_labels ? "skip" : "learn";
  return cached_tokens(corpus.files, recipe, tokenizer.size(),
                       [&](TokenWriter& writer) { CorpusEncoder(corpus, tokenizer, layout, writer).run(); });
}

void CharacterSet::add(std::string_view text) {
  for_each_character(text, [&](const Character& character) { is_seen_[character.code] = 1; });
}

std::vector<std::string> CharacterSet::characters() const {
  std::vector<std::string> seen;
  for (char32_t code = 0; code < is_seen_.size(); ++code) {
    if (is_seen_[code] != 0) seen.push_back(utf8_of(code));
  }
  return seen;
}

}  // namespace trainctl
