#include <bit>
#include <map>

#include "core/dataset.h"
#include "data/text/text.h"
#include "draft/draft.h"
#include "io/files/text_stream.h"
#include "io/tabular/row_source.h"
#include "text/chat/chat_corpus.h"
#include "text/corpus/corpus.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

/// Whether most lines have the same number of one delimiter, or are numbers between spaces.
bool looks_like_table(std::string_view start) {
  std::vector<std::string> lines = split(start.substr(0, 1U << 16U), "\n");
  if (lines.size() > 1) lines.pop_back();
  std::erase_if(lines, [](const std::string& line) { return trim(line).empty(); });
  const auto is_most = [&](std::int64_t count) { return 10 * count >= 8 * std::ssize(lines) && count > 1; };
  for (const char delimiter : {',', ';', '\t', '|'}) {
    std::map<std::int64_t, std::int64_t> lines_by_count;
    for (const std::string& line : lines) {
      const std::int64_t count = std::ranges::count(line, delimiter);
      if (count > 0 && is_most(++lines_by_count[count])) return true;
    }
  }
  return is_most(std::ranges::count_if(
      lines, [](const std::string& line) { return line.find_first_not_of("0123456789.eE+- ") == std::string::npos; }));
}

}  // namespace

bool holds_text(const fs::path& path) {
  std::error_code ignored;
  if (fs::is_directory(path, ignored)) {
    return !fs::is_empty(path, ignored) && std::ranges::all_of(list_text_files(path), [](const fs::path& file) {
      return content_extension(file) == ".txt" || content_extension(file) == ".md";
    });
  }
  const std::string extension = content_extension(path);
  if (extension == ".bin") return true;
  if (is_named_like_records(path)) {
    if (holds_chats(path)) return true;
    const std::unique_ptr<RowSource> rows = open_rows(path, {});
    return rows->find_column("text") && (extension.find("json") != std::string::npos || rows->columns().size() == 1) &&
           !usual_target(*rows);
  }
  if (!fs::is_regular_file(path, ignored)) return false;
  if (is_typed_table(path)) return false;
  const std::string start = TextStream(path, std::nullopt).next_chunk();
  return !start.empty() && start.find('\0') == std::string::npos && !trim(start).starts_with('{') &&
         !looks_like_table(start);
}

Draft draft_for_text(TextData& text) {
  const std::vector<fs::path> files = list_text_files(text.path);
  const TextFormat format = text.format_of(files, [] { return true; });
  if (format == TextFormat::pairs || format == TextFormat::conversations || format == TextFormat::preferences) {
    return draft_for_chats(text, text.chats_of(files, format));
  }

  if (!text.tokenizer && format != TextFormat::tokens) text.tokenizer = "bytes";
  const std::optional<std::int64_t> asked_length = std::exchange(text.seq_len, 1);
  const std::int64_t tokens = text.open({})->size() + 1;
  const auto length = asked_length.value_or(std::clamp<std::int64_t>(
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(tokens / 32))), 1, 64));
  text.seq_len = length;
  const std::int64_t samples = (tokens - 1) / length;
  const std::int64_t batch = std::clamp<std::int64_t>(samples / 2, 1, 12);
  const std::int64_t steps = std::clamp<std::int64_t>(8 * samples / batch, 50, 2000);
  return {
      .about = cat("Trains a small GPT on ", counted(tokens, "token"), ". Afterwards, try `trainctl generate`"),
      .model = cat(
          "  gpt2:\n    # To fine-tune instead, remove model_config, the tokenizer and most of the rate, and write:\n"
          "    # pretrained_model_name: distilbert/distilgpt2\n"
          "    model_config:\n      n_layer: 4\n      n_head: 4\n      n_embd: 128\n      n_positions: ",
          length, "\n      attn_pdrop: 0\n      embd_pdrop: 0\n      resid_pdrop: 0\n"),
      .training = cat("optimizer:\n  adamw: {lr: 0.002, betas: [0.9, 0.99], weight_decay: 0.1}\nschedulers:\n  - "
                      "cosine_decay_with_warmup: {t_warmup: 0.05dur, alpha_f: 0.1}\ntrain_batch_size: ",
                      batch, "\nmax_duration: ", steps, "ba\nvalidate_every_n_epochs: 0\nvalidate_every_n_batches: ",
                      steps / 4, "\neval_subset_num_batches: 200\nsave_interval: 5m\n", transformer_closing_yaml),
      .samples = samples,
      .held_out = samples > 500'000 ? 0.01 : 0.1};
}

}  // namespace trainctl
