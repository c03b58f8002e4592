#include "draft/text_backbones.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/log.h"
#include "base/machine.h"
#include "draft/time_estimate.h"
#include "text/unicode.h"

namespace trainctl {
namespace {

struct Backbone {
  std::string_view name;
  double block_parameters;  ///< Each is multiplied for every token.
  double all_parameters;    ///< Each is updated in every step.
  double rate;
};

constexpr Backbone minilm{"sentence-transformers/all-MiniLM-L6-v2", 10.6e6, 23e6, 2e-4};
constexpr Backbone minilm_reranker{"cross-encoder/ms-marco-MiniLM-L6-v2", 10.6e6, 23e6, 3e-5};
constexpr Backbone distilbert{"distilbert/distilbert-base-uncased", 42.5e6, 66e6, 1e-4};
constexpr Backbone roberta{"FacebookAI/roberta-base", 85e6, 125e6, 3e-5};
constexpr Backbone mpnet{"sentence-transformers/all-mpnet-base-v2", 85e6, 109e6, 4e-5};
constexpr Backbone multilingual_minilm{"sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 21e6, 118e6,
                                       1e-4};
constexpr Backbone multilingual_distilbert{"distilbert/distilbert-base-multilingual-cased", 42.5e6, 135e6, 1e-4};
constexpr Backbone xlm_roberta{"FacebookAI/xlm-roberta-base", 85e6, 278e6, 3e-5};

/// From small to large.
std::vector<Backbone> backbones_for(TextJob job, bool is_english) {
  switch (job) {
    case TextJob::classification:
      return is_english ? std::vector{minilm, roberta} : std::vector{multilingual_minilm, xlm_roberta};
    case TextJob::entities:
      return is_english ? std::vector{distilbert, roberta} : std::vector{multilingual_distilbert, xlm_roberta};
    case TextJob::embedding: return is_english ? std::vector{minilm, mpnet} : std::vector{multilingual_minilm};
    case TextJob::reranking: return {is_english ? minilm_reranker : multilingual_minilm};
  }
  return {};
}

struct Workload {
  std::int64_t batch = 1;
  std::int64_t epochs = 1;
  double steps = 0;
  double tokens = 0;
};

/// A small file gets more epochs, so that a new head has enough steps to be learnt.
Workload workload_for(TextJob job, double samples, double tokens) {
  const bool has_new_head = job == TextJob::classification || job == TextJob::entities;
  const double wanted_steps = has_new_head ? 400 : 100;
  const std::int64_t usual_batch = job == TextJob::embedding || samples > 5000 ? 32 : 16;
  Workload work{.batch = std::clamp<std::int64_t>(std::llround(samples / 4), 2, usual_batch)};
  const double steps_an_epoch = std::max(std::floor(samples / static_cast<double>(work.batch)), 1.0);
  work.epochs = std::clamp<std::int64_t>(std::llround(wanted_steps / steps_an_epoch),
                                         has_new_head && samples < 50'000 ? 3 : 1, has_new_head ? 10 : 4);
  work.steps = steps_an_epoch * static_cast<double>(work.epochs);
  work.tokens = tokens * static_cast<double>(work.epochs);
  return work;
}

double seconds_for(const Backbone& backbone, const Workload& work) {
  constexpr double flops_a_parameter = 6;
  constexpr double updates_a_second = 4e8;
  return ((flops_a_parameter * backbone.block_parameters * work.tokens / flops_of_one_core()) +
          (backbone.all_parameters * work.steps / updates_a_second)) /
         speedup_of_all_cores();
}

bool is_english_word(std::string_view word) {
  return is_among(word, {"the",   "and", "you", "that", "it",   "for", "with", "this", "are",  "have", "what",  "how",
                         "can",   "not", "be",  "from", "your", "has", "why",  "when", "they", "were", "which", "but",
                         "there", "of",  "to",  "my",   "at",   "by",  "his",  "she",  "who",  "does", "would"});
}

}  // namespace

void TextSurvey::add(std::string_view text) {
  constexpr double bytes_a_token = 4.4;
  constexpr double longest = 512;
  const double tokens = 2 + (static_cast<double>(text.size()) / bytes_a_token);
  lengths_.push_back(std::llround(tokens));
  tokens_ += std::min(tokens, longest);

  std::string word;
  bool has_other_letters = false;
  for_each_character(lower(text) + ' ', [&](const Character& character) {
    const char32_t code = character.code;
    // The ranges between are punctuation, symbols and emoji.
    const bool is_other_letter = (code >= 0xc0 && code < 0x2000) || (code >= 0x3040 && code < 0xd800);
    has_other_letters = has_other_letters || is_other_letter;
    if (is_other_letter || (code >= 'a' && code <= 'z')) {
      word += character.bytes;
    } else if (!word.empty()) {
      ++words_;
      english_words_ += is_english_word(std::exchange(word, "")) ? 1 : 0;
    }
  });
  texts_with_other_letters_ += has_other_letters ? 1 : 0;
}

std::int64_t TextSurvey::fitting_length() const {
  std::int64_t length = 128;
  const auto is_longer = [&](std::int64_t tokens) { return tokens > length; };
  while (length < 512 && 50 * std::ranges::count_if(lengths_, is_longer) > std::ssize(lengths_)) length *= 2;
  return length;
}

bool TextSurvey::is_english() const {
  return 8 * english_words_ > words_ && 5 * texts_with_other_letters_ < std::ssize(lengths_);
}

void draft_fine_tuning(Draft& draft, TextJob job, const TextSurvey& texts) {
  constexpr double patience_in_seconds = 300;
  constexpr double bytes_a_parameter = 40;  // Weights, gradients and AdamW's state, a copy to save, and room to work.
  draft.held_out = draft.samples > 5000 ? 0.1 : 0.2;
  const double share = 1 - *draft.held_out;
  const Workload work = workload_for(job, share * static_cast<double>(draft.samples), share * texts.tokens());
  const std::vector<Backbone> all = backbones_for(job, texts.is_english());
  const auto suits_machine = [&](const Backbone& one) {
    return seconds_for(one, work) < patience_in_seconds &&
           bytes_a_parameter * one.all_parameters < static_cast<double>(memory_size());
  };
  const Backbone& chosen = suits_machine(all.back()) ? all.back() : all.front();

  const std::string duration = duration_here(seconds_for(chosen, work));
  log::info("the text is ", texts.is_english() ? "English" : "not just English", "; training ", chosen.name,
            " should take ", duration);
  draft.about += ".\n# That should take " + duration;
  draft.model = cat("  from_pretrained:\n    name: ", chosen.name,
                    texts.is_english() ? "  # For English.\n" : "  # For many languages.\n");
  if (chosen.name != all.back().name) {
    draft.model +=
        cat("    # ", all.back().name, " is larger, and takes ", rough_duration(seconds_for(all.back(), work)),
            ". It wants an lr of ", fixed(all.back().rate, 5), ".\n");
  }
  // Embeddings are to keep what they know.
  const double rate = job == TextJob::embedding ? chosen.rate / 2 : chosen.rate;
  draft.training = cat("optimizer:\n  adamw: {lr: ", fixed(rate, 5), ", weight_decay: 0.01}\n",
                       "schedulers:\n  - linear_decay_with_warmup: {t_warmup: 0.1dur}\ntrain_batch_size: ", work.batch,
                       "\nmax_duration: ", work.epochs, "ep\nsave_interval: 10m\n", transformer_closing_yaml);
}

}  // namespace trainctl
