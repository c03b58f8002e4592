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

/// More text takes a deeper and wider model to learn, and is not learnt by heart so soon.
std::int64_t blocks_for(std::int64_t tokens) {
  if (tokens < 300'000) return 2;
  return tokens < 3'000'000 ? 3 : 4;
}

/// That of recipes/shakespeare_fast.yaml, with a head more for each further block.
std::string llama_yaml(std::int64_t blocks, std::int64_t length) {
  constexpr std::int64_t head_width = 32;
  const std::int64_t width = blocks * head_width;
  return cat(
      "  # To fine-tune instead, remove the tokenizer, set `optimizer: {adamw: {lr: 5.0e-5}}`, and write here:\n",
      "  # from_pretrained: {name: HuggingFaceTB/SmolLM2-135M}\n",
      "  llama:\n    model_config:\n      num_hidden_layers: ", blocks, "\n      num_attention_heads: ", blocks,
      "\n      hidden_size: ", width, "\n      intermediate_size: ", 2 * width,
      "\n      max_position_embeddings: ", length, '\n');
}

std::string muon_training_yaml(std::int64_t batch, std::int64_t steps) {
  return cat("optimizer:\n  muon: {lr: 0.02, momentum: 0.9, weight_decay: 0.05, adamw_lr_ratio: 0.5}\n",
             "schedulers:\n  - linear_decay: {}\ntrain_batch_size: ", batch, "\nmax_duration: ", steps,
             "ba\nvalidate_every_n_epochs: 0\nvalidate_every_n_batches: ", steps / 4,
             "\neval_subset_num_batches: 200\nsave_interval: 5m\n", transformer_closing_yaml);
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
  const DatasetPtr dataset = text.open({});
  const std::int64_t tokens = dataset->size() + 1;
  const auto length = asked_length.value_or(std::clamp<std::int64_t>(
      static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(tokens / 32))), 1, 64));
  text.seq_len = length;
  const std::int64_t samples = (tokens - 1) / length;
  const std::int64_t blocks = blocks_for(tokens);
  const std::int64_t batch = std::clamp<std::int64_t>(samples / 2, 1, 16);
  // Words are learnt by heart in fewer passes than characters are.
  const std::int64_t epochs = dataset->info().target.num_classes > 512 ? 2 : 6;
  // A multiple of 4, so that the last step is evaluated.
  const std::int64_t steps = 4 * std::clamp<std::int64_t>(epochs * samples / batch / 4, 3, 125 * blocks);
  return {.about = cat("Trains a small Llama on ", counted(tokens, "token"), ". Afterwards, try `trainctl generate`"),
          .model = llama_yaml(blocks, length),
          .training = muon_training_yaml(batch, steps),
          .samples = samples,
          .held_out = samples > 500'000 ? 0.01 : 0.1};
}

}  // namespace trainctl
