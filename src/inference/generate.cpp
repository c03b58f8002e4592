#include "inference/generate.h"

#include <ATen/core/grad_mode.h>
#include <unistd.h>

#include <iostream>
#include <random>

#include "base/encoding.h"
#include "base/log.h"
#include "data/text/text.h"
#include "data/text/token_dataset.h"
#include "inference/prompt_file.h"
#include "inference/run_decoder.h"
#include "kernels/cpu/threads.h"
#include "nn/passes/fusion.h"
#include "text/chat/messages.h"
#include "text/corpus/corpus.h"
#include "train/assembly/assemble_data.h"
#include "train/assembly/assemble_device.h"
#include "train/run/stored_run.h"

namespace trainctl {
namespace {

void require_utf8(const std::string& text, const std::string& place) {
  if (is_utf8(text)) return;
  throw Error(ExitCode::bad_recipe, place, ": is not UTF-8; set your terminal to that, or convert the text with iconv");
}

ChatRecord typed_prompt(const std::string& text, const std::string& place) {
  require_utf8(text, place);
  return {.place = place, .conversation = {OrderedJson::array({message_of("user", text)})}, .is_bare_text = true};
}

ChatRecord piped_prompt() {
  const std::string text(std::istreambuf_iterator<char>(std::cin), {});
  if (trim(text).empty()) throw Error(ExitCode::bad_recipe, "--prompt: missing, and stdin has no message; give one");
  return typed_prompt(std::string(trim(text)), "stdin");
}

/// The field that the command line names, or else the run's own if the file has that.
std::optional<std::string> prompt_field_of(const StoredRun& run, const GenerateOptions& options) {
  const auto* data = dynamic_cast<const TextData*>(&*run.recipe->train_dataset);
  if (options.prompt_field || data == nullptr) return options.prompt_field;
  std::optional<std::string> own = data->messages_field ? data->messages_field : data->prompt_field;
  if (!own || !is_named_like_records(*options.prompt_file)) return std::nullopt;
  return std::ranges::count(record_fields(*options.prompt_file, std::nullopt), *own) > 0 ? own : std::nullopt;
}

/// The three ways of using a decoder: for one prompt, for a file of them, and in conversation.
class Generator {
 public:
  Generator(Decoder& decoder, const Tokenizer& tokenizer, const ChatTemplate* chat, const GenerateOptions& options,
            ByteSink& output)
      : decoder_(decoder), tokenizer_(tokenizer), chat_(chat), options_(options), output_(output) {}

  /// Writes the answer as it comes, and returns it.
  std::string answer(const ChatRecord& prompt) {
    std::string text;
    Continuation row = start(prompt, [&](std::string_view more) {
      text += more;
      output_.write(more);
    });
    if (chat_ == nullptr && !options_.hides_prompt) output_.write(options_.prompt.value_or(""));
    decoder_.complete(row);
    output_.write("\n");
    if (chat_ != nullptr && row.end == Continuation::End::length && !options_.choices.max_new_tokens) {
      log::warning("the answer was cut off after ", counted(row.new_tokens, "token"));
    }
    return text;
  }

  void answer_all(std::span<const ChatRecord> prompts) {
    for (const ChatRecord& prompt : prompts) tokens_of(prompt);  // So that a bad row stops it before any work.
    while (!prompts.empty()) {
      const auto batch = prompts.first(std::min(static_cast<std::size_t>(options_.batch_size), prompts.size()));
      prompts = prompts.subspan(batch.size());
      std::vector<std::string> answers(batch.size());
      std::vector<Continuation> rows;
      rows.reserve(batch.size());
      for (std::size_t i = 0; i < batch.size(); ++i) {
        rows.push_back(start(batch[i], [&answers, i](std::string_view more) { answers[i] += more; }));
      }
      decoder_.complete_together(rows);
      for (std::size_t i = 0; i < batch.size(); ++i) {
        const OrderedJson line = {{"prompt", batch[i].conversation.messages.back().at("content")},
                                  {"completion", answers[i]},
                                  {"finish_reason", rows[i].end == Continuation::End::stop ? "stop" : "length"}};
        output_.write(json_line(line) + '\n');
      }
    }
  }

  void converse() {
    log::info("type a message and press Enter; Ctrl-D ends the conversation");
    ChatRecord so_far{.place = "the conversation"};
    OrderedJson& messages = so_far.conversation.messages;
    while (true) {
      std::cerr << "> " << std::flush;
      std::string line;
      if (!std::getline(std::cin, line)) break;
      if (trim(line).empty()) continue;
      require_utf8(line, "stdin");
      messages.push_back(message_of("user", line));
      messages.push_back(message_of("assistant", answer(so_far)));
    }
    std::cerr << '\n';
  }

 private:
  TokenIds tokens_of(const ChatRecord& prompt) const {
    Conversation conversation = prompt.conversation;
    OrderedJson& messages = conversation.messages;
    if (chat_ == nullptr) {
      if (prompt.is_bare_text) {
        return prompt_tokens(tokenizer_, messages[0]["content"].get<std::string>(), prompt.place);
      }
      throw Error(ExitCode::bad_data, prompt.place, ": has messages, but no template is applied; add --chat");
    }
    if (options_.system && !has_role(messages[0], "system")) {
      messages.insert(messages.begin(), message_of("system", *options_.system));
    }
    TokenIds ids;
    try {
      ids = chat_->prompt(conversation);
    } catch (const BadValue& error) {
      throw Error(ExitCode::bad_data, prompt.place, ": ", error.what());
    }
    if (!ids.empty() && std::ssize(ids) <= decoder_.window()) return ids;
    throw Error(ExitCode::bad_data, prompt.place, ": has ", counted(std::ssize(ids), "token"),
                ", but the model takes 1 to ", with_commas(decoder_.window()), "; change its length");
  }

  Continuation start(const ChatRecord& prompt, TextOutput::Sink sink) const {
    TokenIds ids = tokens_of(prompt);
    if (std::ssize(ids) > decoder_.window()) {
      log::warning(prompt.place, ": the model sees only the last ", decoder_.window(), " of the prompt's ", ids.size(),
                   " tokens");
    }
    return {std::move(ids), TextOutput(std::move(sink), decoder_.settings().stops)};
  }

  Decoder& decoder_;
  const Tokenizer& tokenizer_;
  const ChatTemplate* chat_;  ///< Null to continue texts as they are.
  const GenerateOptions& options_;
  ByteSink& output_;
};

std::optional<ChatTemplate> template_for(const StoredRun& run, const GenerateOptions& options) {
  const TextInfo& text = run.checkpoint.data.text;
  const bool is_chat = options.is_chat.value_or(text.is_chat == true || options.system);
  if (!is_chat) return std::nullopt;
  if (ChatTemplate::exists_in(run.tokenizer())) {
    return std::optional<ChatTemplate>(std::in_place, text.tokenizer, run.name);
  }
  throw Error(ExitCode::bad_recipe, options.system ? "--system: " : "--chat: ", run.name,
              " has no chat template; remove it");
}

}  // namespace

void generate(const std::string& checkpoint, const GenerateOptions& options, ByteSink& output) {
  const StoredRun run(checkpoint);
  const DataInfo& data = run.checkpoint.data;
  if (data.target.kind != TargetKind::next_tokens) {
    throw Error(ExitCode::bad_recipe, run.name, ": its model is not trained to continue text; use trainctl predict");
  }
  const Tokenizer& tokenizer = run.tokenizer();
  const std::optional<ChatTemplate> chat = template_for(run, options);
  require_utf8(options.system.value_or(""), "--system");
  const std::vector<ChatRecord> prompts = options.prompt_file
                                              ? read_prompts(*options.prompt_file, prompt_field_of(run, options))
                                              : std::vector{typed_prompt(options.prompt.value_or(""), "--prompt")};

  kernels::configure_cpu(std::nullopt, false);
  Model model = run.model();
  fuse_layers(*model.root);
  place_for_inference(model, run.recipe, options.device);
  Decoder decoder =
      decoder_for(run, model, options.choices, chat.has_value(), options.seed.value_or(std::random_device{}()));

  const at::NoGradGuard no_grad;
  Generator generator(decoder, tokenizer, chat ? &*chat : nullptr, options, output);
  if (options.prompt_file) {
    generator.answer_all(prompts);
  } else if (chat && !options.prompt && isatty(STDIN_FILENO) != 0) {
    generator.converse();
  } else if (chat && !options.prompt) {
    generator.answer(piped_prompt());
  } else {
    generator.answer(prompts[0]);
  }
}

}  // namespace trainctl
