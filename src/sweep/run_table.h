#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/table.h"
#include "core/direction.h"

namespace trainctl {

/// What is known of one run, for a row of a table.
struct RunRecord {
  std::string name;
  fs::path folder;
  std::string status;
  std::string error;
  std::map<std::string, Cell> settings;
  /// `epoch`, `batch` and the metrics. Those of evaluation are the best checkpoint's, if there is one.
  std::map<std::string, Cell> outcome;
  std::optional<Goal> goal;
  std::string subject;  ///< As in RunData. Empty if it is not known.

  bool has_finished() const { return status == "finished" || status == "stopped_early"; }
  /// NaN if it has none.
  double value_of(const std::string& metric) const;
  /// Whether both have a score for the same goal, on the same data.
  bool is_comparable_to(const RunRecord& other) const;

  /// Takes the status and outcome from a result line. False if it is not one.
  bool read_result(std::string_view json);
  void read_settings(const std::string& recipe_yaml);
};

/// A run's recipe or result. Empty if it is not there.
std::string read_run_file(const fs::path& path);

/// The runs in `folder` and its subfolders. Those that have the same data and metric stand together, the best first.
/// Without a result, a run is `running` or `killed`.
std::vector<RunRecord> find_runs(const fs::path& folder);

/// Whether some are known to have been scored on other data than others.
bool have_several_subjects(const std::vector<RunRecord>& runs);

/// Keys that a run does not have at all, because it made another choice, do not count as differences.
std::vector<std::string> differing_keys(const std::vector<RunRecord>& runs);

/// A row for each run: its name, its status, its data and the keys if they differ between runs, and its outcome.
Table tabulate(const std::vector<RunRecord>& runs);

/// The column called `name`, or the one whose name ends with it. Throws BadValue if there is none or several.
std::size_t find_column(const Table& table, const std::string& name);

/// The table in `format`: table, csv or json.
std::string render_table(const Table& table, const std::string& format);

}  // namespace trainctl
