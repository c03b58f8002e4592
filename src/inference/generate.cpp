#include "inference/generate.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/full.h>

#include <random>

#include "base/encoding.h"
#include "base/log.h"
#include "base/signals.h"
#include "data/text/token_dataset.h"
#include "io/files/json_tree.h"
#include "kernels/cpu/threads.h"
#include "models/hub/hub_config.h"
#include "nn/passes/fusion.h"
#include "nn/transformer/scored_rows.h"
#include "text/unicode.h"
#include "train/assembly/assemble_data.h"
#include "train/assembly/assemble_device.h"
#include "train/run/stored_run.h"

namespace trainctl {
namespace {

/// Scores the token that follows a growing text.
class NextTokenScorer {
 public:
  NextTokenScorer(const Model& model, const ModelNeeds& needs, const DataInfo& data)
      : model_(model),
        has_cache_(needs.is_for_text),
        window_(needs.takes_all_positions && has_cache_ ? needs.positions : data.input_shape[0]) {}

  std::int64_t window() const { return window_; }

  Tensor next_scores(std::span<const TokenId> text) {
    // Once the window slides, every position changes, and nothing that was kept holds.
    const bool uses_cache = has_cache_ && std::ssize(text) <= window_;
    const std::span<const TokenId> fresh = text.subspan(
        static_cast<std::size_t>(uses_cache ? cache_.length : std::max<std::int64_t>(std::ssize(text) - window_, 0)));
    const std::array<std::int64_t, 2> shape = {1, has_cache_ ? std::ssize(fresh) : window_};
    const Batch batch{.inputs = {at::full(shape, 0, at::kLong)}, .targets = at::full(shape, ignored_target, at::kLong)};
    std::ranges::copy(fresh, batch.inputs[0].data_ptr<std::int64_t>());
    batch.targets.data_ptr<std::int64_t>()[fresh.size() - 1] = 0;

    Context context = model_.context_for(batch, Mode::eval);
    if (uses_cache) context.cache = &cache_;
    const Tensor scores = model_.root->forward(batch.inputs, context)[0];
    cache_.length = std::ssize(text);
    return scored_rows(scores, batch.targets).to(at::kCPU, at::kFloat).contiguous();
  }

 private:
  const Model& model_;
  bool has_cache_;
  std::int64_t window_;
  AttentionCache cache_;
};

/// Writes whole characters as they come, holding back what may turn out to be the text to stop at.
class TextOutput {
 public:
  TextOutput(ByteSink& sink, const std::vector<std::string>& stops) : sink_(sink), stops_(stops) {}

  /// False once a text to stop at has come. That is not written.
  bool add(std::string_view bytes) {
    bytes_ += bytes;
    held_ += take_characters(bytes_, false);
    std::size_t end = std::string::npos;
    for (const std::string& stop : stops_) end = std::min(end, held_.find(stop));
    if (end != std::string::npos) {
      held_.resize(end);
      bytes_.clear();
      return false;
    }
    std::size_t safe = 0;
    const auto may_start_here = [&](const std::string& stop) {
      return stop.starts_with(std::string_view(held_).substr(safe));
    };
    while (safe < held_.size() && std::ranges::none_of(stops_, may_start_here)) ++safe;
    sink_.write(std::string_view(held_).substr(0, safe));
    held_.erase(0, safe);
    return true;
  }

  void finish() { sink_.write(cat(held_, take_characters(bytes_, true), '\n')); }

 private:
  ByteSink& sink_;
  const std::vector<std::string>& stops_;
  std::string bytes_;
  std::string held_;
};

/// A chat model's configs may list more than its tokenizer's one.
std::vector<std::int64_t> end_tokens(const Model& model, const Tokenizer& tokenizer) {
  std::vector<std::int64_t> ids;
  for (const char* file : {config_file, generation_config_file}) {
    if (!model.assets.contains(file)) continue;
    const Node config = parse_json_object(model.assets.at(file), file);
    if (const Node* listed = config.find("eos_token_id"); listed != nullptr && !listed->is_none()) {
      ids = Codec<std::vector<std::int64_t>>::read(*listed);
    }
  }
  if (tokenizer.special().end) ids.push_back(*tokenizer.special().end);
  return ids;
}

}  // namespace

void generate(const std::string& checkpoint, const GenerateOptions& options, ByteSink& output) {
  const StoredRun run(checkpoint);
  const DataInfo& data = run.checkpoint.data;
  if (data.target.kind != TargetKind::next_tokens) {
    throw Error(ExitCode::bad_recipe, run.name, ": its model is not trained to continue text; use trainctl predict");
  }
  const Tokenizer& tokenizer = run.tokenizer();
  const Recipe& recipe = run.recipe;
  kernels::configure_cpu(std::nullopt, false);
  Model model = run.model();
  fuse_layers(*model.root);
  place_for_inference(model, recipe.hparams(), options.device);

  if (!is_utf8(options.prompt)) {
    throw Error(ExitCode::bad_recipe,
                "--prompt: is not UTF-8; set your terminal to that, or convert the text with iconv");
  }
  TokenIds text = prompt_tokens(tokenizer, options.prompt, "--prompt");
  NextTokenScorer scorer(model, needs_of_model(recipe, &model.assets), data);
  if (std::ssize(text) > scorer.window()) {
    log::warning("the model sees only the last ", scorer.window(), " of the prompt's ", text.size(), " tokens");
  }
  const std::vector<std::int64_t> ends = end_tokens(model, tokenizer);
  const RandomKey key = RandomKey(options.seed.value_or(std::random_device{}())).with("generation");

  const at::NoGradGuard no_grad;
  if (!options.hides_prompt) output.write(options.prompt);
  TextOutput writer(output, options.stops);
  for (std::int64_t step = 0; step < options.max_new_tokens; ++step) {
    throw_if_stop_requested();
    const Tensor scores = scorer.next_scores(text);
    if (!scores.isfinite().all().item<bool>()) {
      throw Error(ExitCode::bad_data, run.name, ": its scores are not finite; use another checkpoint");
    }
    // A vocabulary may be padded beyond the tokenizer's.
    const std::span known(scores.const_data_ptr<float>(),
                          static_cast<std::size_t>(std::min(scores.numel(), tokenizer.size())));
    text.push_back(static_cast<TokenId>(sample_token(known, options.sampling, key.uniform(step))));
    if (std::ranges::count(ends, text.back()) > 0 || !writer.add(tokenizer.bytes_of(text.back()))) break;
  }
  writer.finish();
}

}  // namespace trainctl
