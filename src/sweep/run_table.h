#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/table.h"

namespace trainctl {

/// What is known of one run, for a row of a table.
struct RunRecord {
  std::string name;
  fs::path folder;
  std::string status;
  std::string error;
  std::map<std::string, Cell> settings;
  std::map<std::string, Cell> outcome;  ///< `epoch`, `batch` and the metrics.

  /// Takes the status and outcome from a result line. False if it is not one.
  bool read_result(std::string_view json);
  void read_settings(const std::string& recipe_yaml);
};

/// A run's recipe or result. Empty if it is not there.
std::string read_run_file(const fs::path& path);

/// The runs in `folder` and its subfolders, by name. Without a result, a run is `running` or `killed`.
std::vector<RunRecord> find_runs(const fs::path& folder);

/// A row for each run: its name, its status, the keys that differ between runs, and its outcome.
Table tabulate(const std::vector<RunRecord>& runs);

/// The column called `name`, or the one whose name ends with it. Throws BadValue if there is none or several.
std::size_t find_column(const Table& table, const std::string& name);

/// The table in `format`: table, csv or json.
std::string render_table(const Table& table, const std::string& format);

}  // namespace trainctl
