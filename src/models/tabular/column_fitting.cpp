#include "models/tabular/column_fitting.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <cmath>

#include "core/table_info.h"
#include "kernels/cpu/threads.h"
#include "nn/layers/column_embedding.h"

namespace trainctl {
namespace {

// Under Adam, a row's gain is in effect a factor for its learning rate.
constexpr float linear_gain = 2;
constexpr float lookup_gain = 0.5F;
constexpr double enough_for_bin = 800;
constexpr double enough_for_category = 400;
constexpr double days_a_year = 365;

/// For each column, its finite values in some of the samples.
std::vector<std::vector<float>> sampled_columns(const Dataset& data, const std::vector<InputColumn>& columns) {
  constexpr std::int64_t most_samples = 1 << 16;
  constexpr std::int64_t most_cells = 1 << 24;
  constexpr std::int64_t at_once = 256;
  const std::int64_t count = std::min({data.size(), most_samples, (most_cells / std::ssize(columns)) + 1});
  std::vector<std::vector<float>> values(columns.size());
  for (std::int64_t first = 0; first < count; first += at_once) {
    std::vector<std::int64_t> indices;
    for (std::int64_t i = first; i < std::min(first + at_once, count); ++i) {
      // One from each stretch of the data, at no fixed step, which could match a period of its own.
      const std::int64_t begin = i * data.size() / count;
      indices.push_back(begin + RandomKey().below(i, ((i + 1) * data.size() / count) - begin));
    }
    const Tensor cells = data.gather(indices, std::nullopt).inputs[0].to(at::kFloat).contiguous();
    const float* cell = kernels::floats(cells);
    for (std::size_t sample = 0; sample < indices.size(); ++sample) {
      for (std::size_t column = 0; column < columns.size(); ++column, ++cell) {
        if (columns[column].codes == 0 && std::isfinite(*cell)) values[column].push_back(*cell);
      }
    }
  }
  return values;
}

struct RankedValue {
  float value;
  float rank;
};

/// Each distinct value, with its rank from 0 to 1. A frequent one counts only up to a limit, so that a column that is
/// mostly zeros keeps its bins for the rest.
std::vector<RankedValue> ranked_values(const std::vector<float>& sorted) {
  const double most_counted = std::max(static_cast<double>(sorted.size()) / 32, 1.0);
  std::vector<RankedValue> ranked;
  double rank = 0;
  double before = 0;
  for (auto first = sorted.begin(); first != sorted.end();) {
    const auto end = std::find_if(first, sorted.end(), [&](float value) { return value != *first; });
    const double count = std::min(static_cast<double>(end - first), most_counted);
    if (!ranked.empty()) rank += (before + count) / 2;
    ranked.push_back({*first, static_cast<float>(rank)});
    before = count;
    first = end;
  }
  for (RankedValue& one : ranked) one.rank /= static_cast<float>(std::max(rank, 1.0));
  return ranked;
}

/// All values if there is room, and otherwise those at even steps of rank. The last one fills up.
void write_knots(const std::vector<RankedValue>& ranked, std::span<float> knots, std::span<float> ranks) {
  for (std::size_t knot = 0; knot < knots.size(); ++knot) {
    std::size_t index = knot;
    if (ranked.size() > knots.size()) {
      const float wanted = static_cast<float>(knot) / static_cast<float>(knots.size() - 1);
      index =
          static_cast<std::size_t>(std::ranges::lower_bound(ranked, wanted, {}, &RankedValue::rank) - ranked.begin());
    }
    index = std::min(index, ranked.size() - 1);
    knots[knot] = ranked[index].value;
    ranks[knot] = ranked[index].rank;
  }
}

/// Adam moves a row as fast whether few samples or many reach it. So rows that few do are given less effect, or they
/// would soon learn those samples' noise.
float gain_for(double samples_a_row, double enough) {
  return lookup_gain * static_cast<float>(std::min(samples_a_row / enough, 1.0));
}

std::span<float> column_row(const Tensor& buffer, std::int64_t column) {
  return {kernels::floats(buffer) + (column * buffer.size(1)), static_cast<std::size_t>(buffer.size(1))};
}

void fit_number(std::vector<float>& values, const InputColumn& about, double samples, std::int64_t column,
                const kernels::ColumnLayout& layout) {
  const std::span<float> gains = column_row(layout.gains, column);
  std::ranges::sort(values);
  if (values.empty() || values.front() == values.back()) {
    std::ranges::fill(gains, 0);
    return;
  }
  const auto quartile = [&](std::size_t which) { return values[(values.size() - 1) * which / 4]; };
  const float spread = quartile(3) - quartile(1);
  kernels::floats(layout.center)[column] = quartile(2);
  kernels::floats(layout.scale)[column] = spread > 0 ? spread : (values.back() / 2) - (values.front() / 2);
  const std::vector<RankedValue> ranked = ranked_values(values);
  write_knots(ranked, column_row(layout.knots, column), column_row(layout.ranks, column));
  gains[0] = linear_gain;
  for (std::size_t level = 0; level < layout.bins.size(); ++level) {
    const auto bins = static_cast<double>(layout.bins[level]);
    // Shorter bins of time would take the seasons for a trend, and carry the last weeks' luck into the future.
    const bool is_too_fine = about.days && *about.days / bins < days_a_year;
    const double reached = std::min(bins, static_cast<double>(ranked.size()));
    gains[level + 1] = is_too_fine ? 0 : gain_for(samples / reached, enough_for_bin);
  }
  // Within a year, a trend cannot be told from a season. So it is not carried on: a later date counts as the last.
  if (about.days && *about.days < days_a_year && gains.size() > 1) {
    gains[0] = 0;
    gains[1] = 1;
  }
}

}  // namespace

std::vector<InputColumn> input_columns(const DataInfo& data) {
  constexpr InputColumn flag{.codes = 2};
  std::vector<InputColumn> columns;
  if (data.kind != DataKind::table) {
    columns.resize(static_cast<std::size_t>(c10::multiply_integers(data.input_shape)));
    return columns;
  }
  for (const Feature& feature : data.table->features) {
    if (feature.is_named) continue;
    if (feature.type != ColumnType::category) {
      columns.emplace_back();
      if (feature.type == ColumnType::date && feature.range) {
        columns.back().days = feature.range->greatest - feature.range->least;
      }
      if (feature.flags_blanks) columns.push_back(flag);
    } else if (feature.is_coded) {
      columns.push_back({.codes = 1 + std::ssize(feature.categories)});
    } else {
      columns.insert(columns.end(), feature.categories.size(), flag);
    }
  }
  return columns;
}

void fit_columns(const Dataset& data, const std::vector<InputColumn>& columns, const kernels::ColumnLayout& layout) {
  std::vector<std::vector<float>> values = sampled_columns(data, columns);
  const auto samples = static_cast<double>(data.size());
  const auto fit_column = [&](kernels::Part part) {
    const auto column = static_cast<std::size_t>(part.begin);
    const std::int64_t codes = columns[column].codes;
    if (codes == 0) {
      fit_number(values[column], columns[column], samples, part.begin, layout);
    } else {
      const bool has_many = codes > ColumnEmbedding::few_codes;
      column_row(layout.gains, part.begin)[0] =
          has_many ? gain_for(samples / static_cast<double>(codes), enough_for_category) : lookup_gain;
    }
  };
  kernels::run_pieces(kernels::parts_for(data.size() * std::ssize(columns)), std::ssize(columns), 1, fit_column);
}

}  // namespace trainctl
