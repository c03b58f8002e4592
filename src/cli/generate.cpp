#include "inference/generate.h"

#include <unistd.h>

#include <algorithm>

#include "base/signals.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "config/codec.h"

namespace trainctl::cli {
namespace {

std::optional<double> number_option(const std::string& name, const std::string& text, bool (*is_valid)(double),
                                    std::string_view range) {
  if (text.empty()) return std::nullopt;
  return read_option(name, [&] {
    const double value = Codec<double>::read(Node::scalar(text));
    if (!is_valid(value)) throw BadValue(text, " is out of range; it must be ", range);
    return value;
  });
}

class Generate final : public Command {
 public:
  About about() const override {
    return {.name = "generate",
            .usage = "CHECKPOINT [--prompt TEXT | --prompts FILE]",
            .summary = "Continue a text with a language model, or talk to a chat model."};
  }

  void declare(Options& options) override {
    options.option("--prompt", prompt_,
                   "The text to continue, or the message to answer. Without one, a chat model holds a conversation.");
    options.option("--prompts", prompt_file_, "A file with a prompt in each line or record. It prints JSON Lines.");
    options.option("--prompt_field,--prompt-field", prompt_field_,
                   "The field of those records. Default: messages, prompt, instruction or question.");
    options.option("--batch_size,--batch-size", batch_size_, "Prompts of that file at a time. Default: 8.");
    options.option("--system", system_, "The system message, for a conversation that has none.");
    options.flag("--chat", is_chat_, "Apply the chat template, although the model was trained without.");
    options.flag("--raw", is_raw_, "Continue the prompt as it is, without the chat template.");
    options.option("--max_new_tokens,--max-new-tokens", max_new_tokens_,
                   "Stop after this many tokens, if the text has not ended. Default: 200, or 1024 for an answer.");
    options.option("--temperature", temperature_,
                   "Below 1 prefers likely tokens, and 0 always takes the likeliest. Default: as in the model's "
                   "generation_config.json; otherwise 1, or 0 for an answer.");
    options.option("--top_k,--top-k", top_k_, "Choose among this many likeliest tokens.");
    options.option("--top_p,--top-p", top_p_,
                   "Choose among the fewest likeliest tokens whose probability reaches this.");
    options.option("--min_p,--min-p", min_p_, "Choose among tokens with at least this share of the best probability.");
    options.option("--repetition_penalty,--repetition-penalty", repetition_penalty_,
                   "Above 1 makes the tokens so far less likely.");
    options.flag("--no_generation_config,--no-generation-config", options_.choices.ignores_config,
                 "Take no defaults from the model's generation_config.json.");
    options.option("--seed", seed_, "The same seed gives the same text. Default: drawn.");
    options.option("--device", device_, device_help);
    options.repeated("--stop", options_.choices.stops, "Stop before this text. It may be given several times.");
    options.flag("--no_prompt,--no-prompt", options_.hides_prompt, "Print only what follows the prompt.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::string checkpoint = expand_home(sole_argument(invocation, *this));
    read_prompt_options();
    read_choices(options_.choices);
    options_.device = if_chosen<DeviceRequest>("--device", device_);
    if (!seed_.empty()) options_.seed = count_option("--seed", seed_, 0);

    // A conversation waits for stdin, where Ctrl-C must end it at once.
    if (options_.prompt || options_.prompt_file || isatty(STDIN_FILENO) == 0) catch_stop_signals();
    stream_output([&](ByteSink& out) { generate(checkpoint, options_, out); });
    return ExitCode::ok;
  }

 private:
  void read_prompt_options() {
    const bool has_file = !prompt_file_.empty();
    for (const auto& [is_wrong, cause] :
         {std::pair(has_file && !prompt_.empty(), "--prompt: --prompts is given too; remove one"),
          {!has_file && !prompt_field_.empty(), "--prompt_field: needs --prompts; add that, or remove it"},
          {!has_file && !batch_size_.empty(), "--batch_size: needs --prompts; add that, or remove it"},
          {is_raw_ && is_chat_, "--raw: --chat is given too; remove one"},
          {is_raw_ && !system_.empty(), "--system: needs the template that --raw turns off; remove one"}}) {
      if (is_wrong) throw Error(ExitCode::bad_recipe, cause);
    }
    options_.prompt = if_given(prompt_);
    if (has_file) options_.prompt_file = prompt_file_ == "-" ? "/dev/stdin" : expand_home(prompt_file_);
    options_.prompt_field = if_given(prompt_field_);
    options_.system = if_given(system_);
    if (is_chat_ || is_raw_) options_.is_chat = is_chat_;
    if (!batch_size_.empty()) options_.batch_size = count_option("--batch_size", batch_size_, 1);
  }

  void read_choices(GenerationChoices& choices) const {
    if (!max_new_tokens_.empty()) choices.max_new_tokens = count_option("--max_new_tokens", max_new_tokens_, 1);
    choices.temperature =
        number_option("--temperature", temperature_, [](double value) { return value >= 0; }, "at least 0");
    if (!top_k_.empty()) choices.top_k = count_option("--top_k", top_k_, 1);
    const auto is_share = [](double value) { return value > 0 && value <= 1; };
    choices.top_p = number_option("--top_p", top_p_, is_share, "above 0 and at most 1");
    choices.min_p = number_option("--min_p", min_p_, [](double value) { return value >= 0 && value <= 1; }, "0 to 1");
    choices.repetition_penalty =
        number_option("--repetition_penalty", repetition_penalty_, [](double value) { return value > 0; }, "above 0");
    if (std::ranges::count(choices.stops, "") > 0) {
      throw Error(ExitCode::bad_recipe, "--stop: the text is empty; write what to stop at");
    }
  }

  GenerateOptions options_;
  std::string prompt_;
  std::string prompt_file_;
  std::string prompt_field_;
  std::string batch_size_;
  std::string system_;
  bool is_chat_ = false;
  bool is_raw_ = false;
  std::string max_new_tokens_;
  std::string temperature_;
  std::string top_k_;
  std::string top_p_;
  std::string min_p_;
  std::string repetition_penalty_;
  std::string seed_;
  std::string device_;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace trainctl::cli
