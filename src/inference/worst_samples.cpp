#include "inference/worst_samples.h"

#include <ATen/ops/binary_cross_entropy_with_logits.h>
#include <ATen/ops/cross_entropy_loss.h>

#include <algorithm>
#include <bit>

#include "base/signals.h"
#include "inference/sample_inputs.h"
#include "objectives/predictions.h"
#include "objectives/target_units.h"
#include "text/tokenizer/tokenizer.h"

namespace trainctl {
namespace {

constexpr std::int64_t most_examined = 10'000;
constexpr std::size_t most_shown = 24;
constexpr std::size_t most_shown_with_overlays = 12;

/// How wrong the model is about one sample.
struct Verdict {
  double badness = 0;
  std::string_view measure;
  std::vector<std::pair<std::string, std::string>> fields;
};

/// One sample, and what the model makes of it.
struct Trial {
  Trial(const Model& model, const Dataset& data, std::int64_t index)
      : batch(data.gather(std::array{index}, std::nullopt)),
        outputs(model.forward(batch, Mode::eval)),
        scored(model.objective->score(outputs, batch)) {}

  Batch batch;
  Tensors outputs;
  Scored scored;
};

double summed_cross_entropy(const Scored& scored) {
  return at::cross_entropy_loss(scored.outputs, scored.targets, {}, at::Reduction::Sum).item<double>();
}

Verdict judge_class(const Trial& trial, const Objective& objective, const TargetInfo& target) {
  const PredictedColumns columns = objective.predict(trial.outputs, trial.batch, false);
  return {summed_cross_entropy(trial.scored),
          "cross-entropy",
          {{"true", target.name_of(trial.batch.targets.item<std::int64_t>())},
           {"predicted", std::get<PredictedColumn::Labels>(columns[0].entries)[0].value_or("")},
           {"confidence", fixed(std::get<PredictedColumn::Numbers>(columns[1].entries)[0], 3)}}};
}

Verdict judge_labels(const Trial& trial, const std::vector<std::string>& predicted, const TargetInfo& target) {
  const Tensor truth = trial.batch.targets.flatten().to(at::kFloat);
  std::vector<std::string> names;
  for (std::int64_t label = 0; label < truth.numel(); ++label) {
    if (truth[label].item<double>() > 0.5) names.push_back(target.name_of(label));
  }
  return {at::binary_cross_entropy_with_logits(trial.outputs[0].flatten(), truth).item<double>(),
          "cross-entropy",
          {{"true", join(names, ", ")}, {"predicted", join(predicted, ", ")}}};
}

Verdict judge_values(const Trial& trial, const Objective& objective, const TargetInfo& target) {
  const PredictedColumns columns = objective.predict(trial.outputs, trial.batch, false);
  if (const auto* lists = std::get_if<PredictedColumn::Lists>(&columns[0].entries)) {
    return judge_labels(trial, lists->front(), target);
  }
  const Tensor stored = trial.batch.targets.flatten();
  const auto truths = numbers_in(target.transform == TargetTransform::identity ? in_own_units(stored, target) : stored);
  Verdict verdict{.measure = "absolute error"};
  std::vector<std::string> true_texts;
  std::vector<std::string> predicted_texts;
  for (std::size_t place = 0; place < truths.size(); ++place) {
    const double predicted = std::get<PredictedColumn::Numbers>(columns.at(place).entries)[0];
    verdict.badness += std::abs(predicted - truths[place]);
    const double spread = target.transform == TargetTransform::identity ? target.stddev : std::abs(truths[place]);
    true_texts.push_back(without_noise(truths[place], spread));
    predicted_texts.push_back(without_noise(predicted, spread));
  }
  verdict.fields = {{"true", few_of(true_texts, 8)}, {"predicted", few_of(predicted_texts, 8)}};
  return verdict;
}

Verdict judge_tags(const Trial& trial, const DataInfo& data) {
  const Tensor ids = trial.batch.inputs[0].flatten();
  const Tensor places = trial.batch.targets.flatten().ne(ignored_target).nonzero().flatten();
  const Tensor guesses = trial.scored.outputs.argmax(-1);
  const SpecialTokens& special = data.text.tokenizer->special();
  const auto is_frame = [&](std::int64_t id) { return id == special.padding || id == special.end; };
  std::int64_t end_of_words = ids.numel();
  while (end_of_words > 0 && is_frame(ids[end_of_words - 1].item<std::int64_t>())) --end_of_words;
  std::vector<std::string> mistakes;
  for (std::int64_t word = 0; word < places.numel(); ++word) {
    const auto truth = trial.scored.targets[word].item<std::int64_t>();
    const auto guess = guesses[word].item<std::int64_t>();
    if (truth == guess) continue;
    const auto start = places[word].item<std::int64_t>();
    const std::int64_t end = word + 1 < places.numel() ? places[word + 1].item<std::int64_t>() : end_of_words;
    mistakes.push_back(cat(trim(decoded_text(ids.slice(0, start, end), *data.text.tokenizer)), ": ",
                           data.target.name_of(truth), " taken for ", data.target.name_of(guess)));
  }
  return {summed_cross_entropy(trial.scored), "cross-entropy", {{"mistakes", join(mistakes, "\n")}}};
}

Verdict judge_mask(const Scored& scored) {
  const Tensor right = scored.named.at("right").to(at::kDouble);
  const Tensor either = scored.named.at("predicted").add(scored.named.at("present")).sub(right);
  const double mean_iou = right.div(either).nanmean().nan_to_num(1).item<double>();
  return {1 - mean_iou, "mean IoU", {{"mean IoU", fixed(mean_iou, 3)}}};
}

/// At an IoU of 0.5, which is the lowest bit of a match.
Verdict judge_boxes(const Scored& scored, double threshold) {
  const auto matches = scored.named.at("matches").accessor<std::int64_t, 2>();
  std::int64_t missed = std::llround(scored.count);
  std::int64_t wrong = 0;
  for (std::int64_t row = 0; row < matches.size(0); ++row) {
    const auto score = std::bit_cast<float>(static_cast<std::uint32_t>(matches[row][1]));
    if (score < threshold || matches[row][3] % 2 == 1) continue;
    if (matches[row][2] % 2 == 1) {
      --missed;
    } else {
      ++wrong;
    }
  }
  return {
      static_cast<double>(missed + wrong), "missed and false boxes", {{"missed", cat(missed)}, {"false", cat(wrong)}}};
}

Verdict judge(const Trial& trial, const Objective& objective, const DataInfo& data) {
  switch (data.target.kind) {
    case TargetKind::classes: return judge_class(trial, objective, data.target);
    case TargetKind::tags: return judge_tags(trial, data);
    case TargetKind::masks: return judge_mask(trial.scored);
    case TargetKind::boxes: return judge_boxes(trial.scored, objective.metric_options().threshold);
    default: return judge_values(trial, objective, data.target);
  }
}

}  // namespace

bool has_worst_samples(const DataInfo& data) {
  const TargetInfo& target = data.target;
  if (target.is_dense()) return data.resize.has_value();
  if (target.kind == TargetKind::classes) return target.shape.empty();
  return target.kind == TargetKind::tags || target.kind == TargetKind::values;
}

SampleGallery worst_samples(const Model& model, const DataInfo& data, const EvaluationSet& evaluation) {
  const Dataset& dataset = *evaluation.dataset;
  const std::int64_t examined = std::min(dataset.size(), most_examined);
  std::vector<std::pair<double, std::int64_t>> ranked;
  std::string_view measure;
  for (std::int64_t step = 0; step < examined; ++step) {
    throw_if_stop_requested();
    const std::int64_t index = step * dataset.size() / examined;
    const Verdict verdict = judge(Trial(model, dataset, index), *model.objective, data);
    ranked.emplace_back(std::isnan(verdict.badness) ? -HUGE_VAL : -verdict.badness, index);
    measure = verdict.measure;
  }
  std::ranges::sort(ranked);
  const ImagePredictor* of_images = model.objective->image_predictor();
  ranked.resize(std::min(ranked.size(), of_images != nullptr ? most_shown_with_overlays : most_shown));

  const std::string share = examined < dataset.size() ? cat(with_commas(examined), " of ") : "";
  SampleGallery gallery{.title = "The worst samples",
                        .note = cat("by ", measure, ", among ", share, "the ", counted(dataset.size(), "sample"),
                                    " of ", evaluation.label),
                        .is_table = data.kind == DataKind::table || data.kind == DataKind::tensors};
  for (const auto& [rank, index] : ranked) {
    const Trial trial(model, dataset, index);
    ShownSample& shown = gallery.samples.emplace_back(judge(trial, *model.objective, data).fields);
    const std::string origin = dataset.origin(index);
    if (!origin.empty()) shown.fields.emplace(shown.fields.begin(), "found in", origin);
    // ADE20K is scored at the size of its samples, so its batches have no whole image to draw on.
    if (of_images != nullptr && !trial.batch.images.empty()) {
      show_overlays(*of_images, trial.outputs, trial.batch, data, shown);
    } else {
      show_input(trial.batch, data, shown);
    }
  }
  return gallery;
}

}  // namespace trainctl
