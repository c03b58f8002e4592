#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

namespace trainctl {

// As scikit-learn computes them. Of two classes only the `positive` one counts; more are averaged, each weighing the
// same.

/// Classes that are neither present nor predicted are left out of the average.
double f1_score(std::span<const float> labels, std::span<const float> predicted, std::int64_t classes,
                std::int64_t positive);

/// Of each sample's score and whether it is positive. NaN if none is.
double average_precision(std::vector<std::pair<float, bool>> ranked);

/// The entropy of classes that occur so often, which is the cross-entropy of always guessing their shares.
double entropy_of(std::span<const double> counts);
/// The share of the most frequent one.
double largest_share(std::span<const double> counts);

/// Each class against the rest. `probabilities` has a row for each label. NaN if only one class is present.
double area_under_roc(std::span<const float> labels, std::span<const float> probabilities, std::int64_t classes);

/// Matthews' correlation, for any number of classes. 0 if either side has only one.
double matthews_correlation(std::span<const float> labels, std::span<const float> predicted, std::int64_t classes);

/// Spearman's correlation of values that come in pairs. Equal values share their mean rank.
double rank_correlation(std::span<const float> pairs);

}  // namespace trainctl
