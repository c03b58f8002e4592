#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/log.h"
#include "data/text/text.h"
#include "draft/draft.h"
#include "io/tabular/row_source.h"
#include "text/chat/chat_corpus.h"
#include "text/corpus/corpus.h"

namespace trainctl {
namespace {

constexpr std::int64_t longest_draft_length = 2048;

/// A generous guess, since the tokenizer is not fetched for a draft.
std::int64_t estimated_tokens(const ChatRecord& record) {
  constexpr std::size_t bytes_a_token = 3;
  constexpr std::int64_t of_the_template = 64;
  const std::size_t answer = std::max(compact_json(record.chosen).size(), compact_json(record.rejected).size());
  const std::size_t bytes =
      compact_json(record.conversation.messages).size() + compact_json(record.conversation.tools).size() + answer;
  return of_the_template + static_cast<std::int64_t>(bytes / bytes_a_token);
}

std::int64_t power_of_two_below(std::int64_t value) {
  return static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(std::max<std::int64_t>(value, 1))));
}

/// A small file gets small batches, several epochs and a higher rate, so that it has enough steps to be learnt.
std::string chat_training_yaml(std::int64_t samples, std::int64_t usual_tokens, bool has_preferences) {
  constexpr std::int64_t wanted_steps = 80;
  constexpr std::int64_t tokens_at_a_time = 2048;
  const std::int64_t batch = std::min(std::clamp<std::int64_t>(power_of_two_below(samples / 100), 4, 16), samples);
  const std::int64_t steps_an_epoch = samples / batch;
  const std::int64_t least_epochs = samples < 2000 && !has_preferences ? 2 : 1;
  const std::int64_t epochs =
      std::clamp<std::int64_t>((wanted_steps + steps_an_epoch - 1) / steps_an_epoch, least_epochs, 20);
  const std::int64_t at_a_time = power_of_two_below(tokens_at_a_time / usual_tokens / (has_preferences ? 2 : 1));
  const std::int64_t microbatches = std::max<std::int64_t>(batch / at_a_time, 1);
  const char* rate = samples < 2000 ? "0.0005" : "0.0003";

  std::string yaml = cat("optimizer:\n  adamw: {lr: ", has_preferences ? "0.00005" : rate, ", weight_decay: 0}\n",
                         "schedulers:\n  - cosine_decay_with_warmup: {t_warmup: 0.05dur}\n",
                         "train_batch_size: ", batch, "\nmax_duration: ", epochs, "ep\n");
  if (microbatches > 1) {
    yaml += cat("grad_accum: ", microbatches, "  # More takes less memory, with the same result.\n");
  }
  if (epochs == 1) yaml += cat("validate_every_n_batches: ", steps_an_epoch / 4, '\n');
  return cat(yaml, "save_interval: 10m\n", transformer_closing_yaml);
}

}  // namespace

bool holds_chats(const fs::path& file) {
  const std::vector<std::string> columns = record_fields(file, std::nullopt);
  const ChatFields preferred = usual_chat_fields(columns, Answers::preferred);
  const ChatFields fields = usual_chat_fields(columns, Answers::one);
  if (preferred.chosen && preferred.rejected) return true;
  if (lower(preferred.prompt.value_or("")) == "prompt" && std::ranges::count(columns, "completion", lower) > 0) {
    return true;
  }
  if (!fields.has_answer()) return false;
  if (fields.messages && content_extension(file).find("json") != std::string::npos) return true;

  // A table may have columns of these names too, with numbers or classes in them.
  constexpr std::int64_t sampled = 200;
  const std::unique_ptr<RowSource> rows = open_rows(file, {.keeps_nested = true});
  const std::optional<std::size_t> column = rows->find_column(fields.messages ? *fields.messages : *fields.completion);
  std::int64_t count = 0;
  std::set<std::string> phrases;
  for (; column && count < sampled && rows->next(); ++count) {
    const std::string answer = rows->cells()[*column].str();
    const bool is_phrase = answer.find(' ') != std::string::npos || answer.size() > 20;
    if (fields.messages ? answer.starts_with('[') : is_phrase) phrases.insert(answer);
  }
  return 2 * std::ssize(phrases) > count || (count > 0 && lower(fields.prompt.value_or("")) == "instruction");
}

Draft draft_for_chats(TextData& text, const ChatCorpus& chats) {
  std::vector<std::int64_t> lengths;
  const std::vector<std::string> warnings = read_chats(chats, [&](const ChatRecord& record) {
    lengths.push_back(estimated_tokens(record));
    return true;
  });
  for (const std::string& warning : warnings) log::warning(warning);
  const std::int64_t count = std::ssize(lengths);
  if (count < 2) {
    throw Error(ExitCode::bad_data, text.path, ": has ", counted(count, "answer"), " to learn; add more");
  }
  std::ranges::sort(lengths);
  if (!text.seq_len) text.seq_len = std::min(2 * power_of_two_below(lengths.back()), longest_draft_length);

  // A few hundred measure well enough.
  const double held_out = std::clamp(std::round(30'000 / static_cast<double>(count)), 1.0, 10.0) / 100;
  const auto samples = static_cast<std::int64_t>(static_cast<double>(count) * (1 - held_out));
  const std::int64_t usual_tokens = std::min(lengths[lengths.size() * 9 / 10], *text.seq_len);
  const bool has_preferences = chats.answers == Answers::preferred;
  return {.about = has_preferences ? cat("Tunes a chat model on ", counted(count, "preference"))
                                   : cat("Teaches a chat model the answers of ", counted(count, "conversation")),
          .model =
              "  from_pretrained:\n"
              "    name: HuggingFaceTB/SmolLM2-135M-Instruct  # Small enough for any CPU. A larger one knows more.\n"
              "lora: {rank: 16}  # Trains small changes to the weights, and leaves the rest alone.\n",
          .training = chat_training_yaml(samples, usual_tokens, has_preferences),
          .samples = count,
          .held_out = held_out,
          .target = {.objective = has_preferences ? "dpo" : ""}};
}

}  // namespace trainctl
