#include "data/table/pair_scores.h"

#include <ATen/ops/empty.h>

#include <charconv>
#include <cmath>

#include "base/log.h"
#include "data/table/cell_rules.h"
#include "data/table/queries.h"
#include "io/tabular/row_source.h"

namespace trainctl {
namespace {

class PairScores final : public TargetReader {
 public:
  PairScores(const TargetRequest& request, std::string_view objective)
      : rules_(request.rules),
        column_(column_named(request.rows, request.columns.at(0), "target")),
        name_(request.rows.columns()[column_]),
        objective_(objective) {
    if (request.columns.size() > 1) throw BadKey("target", "a pair of texts has one score; name one column");
    bool has_zero = false;
    while (request.rows.next()) {
      const std::optional<double> score = score_in(request.rows);
      least_ = std::min(least_, score.value_or(least_));
      greatest_ = std::max(greatest_, score.value_or(greatest_));
      has_zero = has_zero || score == 0;
    }
    request.rows.rewind();
    if (least_ >= greatest_) {
      throw BadKey("target", name_, " is the same in every row of ", request.rows.path(),
                   "; add pairs that match less, or for pairs that all match, leave it out under objective: embedding");
    }
    if (objective != reranking_objective) return;
    if (least_ < 0 && has_zero) {
      throw BadKey(
          "target", name_, " has both ", least_, " and 0 in ", request.rows.path(),
          "; if the first marks pairs that nobody judged, list it in `missing`, or else start the grades at 0");
    }
    if (least_ >= 0 && greatest_ <= 1) {
      least_ = 0;
      greatest_ = 1;
    } else {
      log::info(request.rows.path(), ": ", name_, " runs from ", least_, " to ", greatest_, ", and is relevant from ",
                (least_ + greatest_) / 2, " on");
    }
  }

  std::vector<std::size_t> columns() const override { return {column_}; }

  std::optional<std::string> key_of(const RowSource& row) const override {
    const std::optional<double> score = score_in(row);
    return score ? std::optional(shortest(*score + 0.0)) : std::nullopt;
  }

  TargetInfo fit(const ModelNeeds& /*needs*/) const override {
    return {.kind = TargetKind::values, .shape = {1}, .columns = {name_}, .objective = objective_};
  }

  Encoder encoder(const TargetInfo& /*target*/) const override {
    return [least = least_, range = greatest_ - least_](std::span<const std::string_view> keys) {
      Tensor scores = at::empty({std::ssize(keys), 1}, at::kFloat);
      std::ranges::transform(keys, scores.data_ptr<float>(), [&](std::string_view key) {
        return static_cast<float>((score_from(key) - least) / range);
      });
      return scores;
    };
  }

 private:
  std::optional<double> score_in(const RowSource& row) const {
    const TableCell& cell = row.cells()[column_];
    if (rules_.is_blank(cell)) return std::nullopt;
    const std::string word = lower(cell.text);
    if (is_among(word, {"true", "yes", "relevant"})) return 1;
    if (is_among(word, {"false", "no", "irrelevant"})) return 0;
    // No score is in the thousands, so a comma is a decimal mark.
    const double score = CellRules::number(cell).value(word.find(',') != std::string::npos);
    if (std::isfinite(score)) return score;
    throw Error(ExitCode::bad_data, row.place(), ": column ", name_, ": ", in_quotes(cell.str()),
                " does not say how well the texts match; write a number that is higher for a better match");
  }

  CellRules rules_;
  std::size_t column_;
  std::string name_;
  std::string objective_;
  double least_ = HUGE_VAL;
  double greatest_ = -HUGE_VAL;
};

}  // namespace

std::shared_ptr<const TargetReader> pair_score_reader(const TargetRequest& request, std::string_view objective) {
  return std::make_shared<PairScores>(request, objective);
}

double score_from(std::string_view key) {
  double score = 0;
  std::from_chars(key.begin(), key.end(), score);
  return score;
}

}  // namespace trainctl
