#include "inference/generate.h"

#include <algorithm>

#include "base/signals.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "config/codec.h"

namespace trainctl::cli {
namespace {

double number_option(const std::string& name, const std::string& text, bool (*is_valid)(double),
                     std::string_view range) {
  return read_option(name, [&] {
    const double value = Codec<double>::read(Node::scalar(text));
    if (!is_valid(value)) throw BadValue(text, " is out of range; it must be ", range);
    return value;
  });
}

class Generate final : public Command {
 public:
  About about() const override {
    return {
        .name = "generate", .usage = "CHECKPOINT --prompt TEXT", .summary = "Continue a text with a language model."};
  }

  void declare(Options& options) override {
    options.option("--prompt", options_.prompt, "The text to continue. Default: none, as at the start of a document.");
    options.option("--max_new_tokens,--max-new-tokens", max_new_tokens_,
                   "Stop after this many tokens, if the text has not ended. Default: 200.");
    options.option("--temperature", temperature_,
                   "Below 1 prefers likely tokens, and 0 always takes the likeliest. Default: 1.");
    options.option("--top_k,--top-k", top_k_, "Choose among this many likeliest tokens.");
    options.option("--top_p,--top-p", top_p_,
                   "Choose among the fewest likeliest tokens whose probability reaches this.");
    options.option("--seed", seed_, "The same seed gives the same text. Default: drawn.");
    options.option("--device", device_, device_help);
    options.repeated("--stop", options_.stops, "Stop before this text. It may be given several times.");
    options.flag("--no_prompt,--no-prompt", options_.hides_prompt, "Print only what follows the prompt.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::string checkpoint = expand_home(sole_argument(invocation, *this));
    SamplingSettings& sampling = options_.sampling;
    options_.max_new_tokens = count_option("--max_new_tokens", max_new_tokens_, 1);
    sampling.temperature =
        number_option("--temperature", temperature_, [](double value) { return value >= 0; }, "at least 0");
    sampling.top_p =
        number_option("--top_p", top_p_, [](double value) { return value > 0 && value <= 1; }, "above 0 and at most 1");
    if (!top_k_.empty()) sampling.top_k = count_option("--top_k", top_k_, 1);
    options_.device = if_chosen<DeviceRequest>("--device", device_);
    if (!seed_.empty()) options_.seed = count_option("--seed", seed_, 0);
    if (std::ranges::count(options_.stops, "") > 0) {
      throw Error(ExitCode::bad_recipe, "--stop: the text is empty; write what to stop at");
    }

    catch_stop_signals();
    stream_output([&](ByteSink& out) { generate(checkpoint, options_, out); });
    return ExitCode::ok;
  }

 private:
  GenerateOptions options_;
  std::string max_new_tokens_ = "200";
  std::string temperature_ = "1";
  std::string top_k_;
  std::string top_p_ = "1";
  std::string seed_;
  std::string device_;
};

}  // namespace

std::unique_ptr<Command> generate_command() { return std::make_unique<Generate>(); }

}  // namespace trainctl::cli
