#include "inference/sample_gallery.h"

#include <ATen/core/grad_mode.h>

#include <cstdlib>

#include "base/log.h"
#include "base/signals.h"
#include "inference/run_decoder.h"
#include "inference/sample_inputs.h"
#include "inference/worst_samples.h"
#include "kernels/cpu/threads.h"
#include "nn/passes/fusion.h"
#include "remote/confinement.h"
#include "train/assembly/assemble_device.h"
#include "train/run/pretrained_run.h"

namespace trainctl {
namespace {

constexpr std::int64_t most_prompts = 6;
constexpr std::int64_t longest_answer = 160;

Model model_on_cpu(const StoredRun& run) {
  Model model = run.model();
  fuse_layers(*model.root);
  place_for_inference(model, run.recipe, DeviceRequest::cpu);
  return model;
}

struct Exchange {
  TokenIds prompt;
  ShownSample shown;
};

/// The prompt is all that comes before the first token that is learnt. Running text is cut in half.
Exchange first_exchange(const Batch& batch, const Tokenizer& tokenizer) {
  const Tensor ids = batch.inputs[0].flatten(0, -2)[0].to(at::kLong);
  const Tensor targets = batch.targets.flatten(0, -2)[0];
  const auto next = targets.accessor<std::int64_t, 1>();
  std::int64_t first = 0;
  while (first + 1 < next.size(0) && next[first] == ignored_target) ++first;
  std::int64_t end = first;
  while (end < next.size(0) && next[end] != ignored_target) ++end;
  if (first == 0) first = std::min(end / 2, longest_answer);

  const Tensor prompt = ids.slice(0, 0, first + 1).contiguous();
  const Tensor answer = targets.slice(0, first, std::min(end, first + longest_answer));
  return {TokenIds(prompt.const_data_ptr<std::int64_t>(), prompt.const_data_ptr<std::int64_t>() + prompt.numel()),
          {{{"prompt", decoded_text(prompt, tokenizer)}, {"expected", decoded_text(answer, tokenizer)}}}};
}

void add_answers(const StoredRun& run, Model& model, bool is_chat, const std::string& title,
                 std::span<Exchange> exchanges) {
  Decoder decoder = decoder_for(run, model, {.max_new_tokens = longest_answer, .temperature = 0}, is_chat, 0);
  for (Exchange& exchange : exchanges) {
    throw_if_stop_requested();
    std::string answer;
    Continuation row{exchange.prompt, TextOutput([&](std::string_view more) { answer += more; }, {})};
    decoder.complete(row);
    if (row.end == Continuation::End::length) answer += "…";
    exchange.shown.fields.emplace_back(title, answer);
  }
}

/// Returns whether it could.
bool add_pretrained_answers(const std::string& source, const StoredRun& tuned, bool is_chat,
                            std::span<Exchange> exchanges) {
  try {
    if (!names_pretrained_model(source)) throw BadValue(source, ": is no model in a folder or in the cache");
    const StoredRun base(source);
    if (base.tokenizer().size() != tuned.tokenizer().size()) throw BadValue(source, ": has another vocabulary");
    Model model = model_on_cpu(base);
    add_answers(base, model, is_chat, "pretrained", exchanges);
    return true;
  } catch (const Error& error) {
    if (error.code() == ExitCode::interrupted) throw;
    log::warning("the pretrained model's answers are left out: ", error.what());
    return false;
  }
}

SampleGallery compared_answers(const StoredRun& run, Model& model, const EvaluationSet& evaluation) {
  const Dataset& dataset = *evaluation.dataset;
  const std::int64_t count = std::min(dataset.size(), most_prompts);
  std::vector<Exchange> exchanges;
  for (std::int64_t step = 0; step < count; ++step) {
    const Batch batch = dataset.gather(std::array{step * dataset.size() / count}, std::nullopt);
    exchanges.push_back(first_exchange(batch, run.tokenizer()));
  }
  const bool is_chat = run.checkpoint.data.text.is_chat == true;
  const bool has_base = model.transformers && model.transformers->is_pretrained &&
                        add_pretrained_answers(model.transformers->source, run, is_chat, exchanges);
  add_answers(run, model, is_chat, has_base ? "tuned" : "generated", exchanges);

  SampleGallery gallery{
      .title = has_base ? "Answers before and after tuning" : "Answers",
      .note = cat("the likeliest token at each step, for ", counted(count, "sample"), " of ", evaluation.label)};
  for (Exchange& exchange : exchanges) gallery.samples.push_back(std::move(exchange.shown));
  return gallery;
}

}  // namespace

SampleGallery sample_gallery(const std::string& checkpoint) {
  // The run may be a stranger's, so no name in it leads to a download.
  ::setenv("HF_HUB_OFFLINE", "1", 1);
  confine_data();
  const StoredRun run(checkpoint);
  const DataInfo& data = run.checkpoint.data;
  const bool generates = data.target.kind == TargetKind::next_tokens;
  if (!generates && !has_worst_samples(data)) {
    throw Error(ExitCode::bad_recipe, "--samples: ", run.name,
                " has no samples to show, since that needs one head for classes, labels, numbers, entities, masks, "
                "boxes or the next token; remove it");
  }
  kernels::configure_cpu(std::nullopt, false);
  Model model = model_on_cpu(run);
  const RunData opened = open_evaluation_data(run.recipe, run.checkpoint, run.name);
  if (opened.evaluation.empty()) {
    throw Error(ExitCode::bad_recipe, "--samples: ", run.name, " has no evaluation data; remove it");
  }
  const at::NoGradGuard no_grad;
  const EvaluationSet& evaluation = opened.evaluation.front();
  SampleGallery gallery = generates ? compared_answers(run, model, evaluation) : worst_samples(model, data, evaluation);
  gallery.note += cat(", with the weights of step ", with_commas(run.checkpoint.clock.batch));
  return gallery;
}

}  // namespace trainctl
