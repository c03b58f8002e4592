#include <algorithm>

#include "base/printable.h"
#include "base/table.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "train/run/run_checkpoint.h"

namespace trainctl::cli {
namespace {

/// One long cell would widen every row.
std::string shown(Table table) {
  constexpr std::size_t longest_cell = 200;
  const auto shorten = [](std::string& text) {
    if (text.size() > longest_cell) text.replace(longest_cell, std::string::npos, "...");
  };
  std::ranges::for_each(table.columns, shorten);
  for (std::vector<Cell>& row : table.rows) std::ranges::for_each(row, shorten, &Cell::text);
  return table.to_text() + "\n\n";
}

std::string about_the_run(const Checkpoint& checkpoint) {
  Table facts{.columns = {"run", checkpoint.run_name}};
  facts.rows.push_back({{"format_version"}, {cat(checkpoint.format_version)}});
  facts.rows.push_back({{"weights_only"}, {checkpoint.weights_only ? "true" : "false"}});
  for (const auto& [name, counter] : clock_counters) {
    facts.rows.push_back({{std::string(name)}, {cat(checkpoint.clock.*counter)}});
  }
  if (checkpoint.data_record) facts.rows.push_back({{"data"}, {checkpoint.data_record->fingerprint}});
  for (const auto& [name, value] : checkpoint.numbers("metrics")) facts.rows.push_back({{name}, Cell::of(value)});
  return cat(shown(std::move(facts)), "recipe\n  ", replace_all(trim(checkpoint.recipe), "\n", "\n  "), "\n\n");
}

std::string about_the_tensors(const Checkpoint& checkpoint) {
  Table table{.columns = {"tensor", "type", "shape", "bytes"}};
  std::int64_t total = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    table.rows.push_back({{name}, {tensor.dtype}, {shape_text(tensor.shape)}, {with_commas(std::ssize(tensor.bytes))}});
    total += std::ssize(tensor.bytes);
  }
  for (const auto& [alias, name] : checkpoint.aliases) table.rows.push_back({{alias}, {}, {"same as " + name}, {}});
  return cat(shown(std::move(table)), checkpoint.tensors.size(), " tensors, ", with_commas(total), " bytes; ",
             checkpoint.format_version > 0 ? "all checksums match\n"
                                           : "weights from elsewhere, with no checksums to verify\n");
}

class Inspect final : public Command {
 public:
  About about() const override {
    return {.name = "inspect",
            .usage = "CHECKPOINT",
            .summary = "Verify a checkpoint, and show its time, recipe and tensors."};
  }

  ExitCode run(const Invocation& invocation) override {
    const LoadSettings source = checkpoint_named(expand_home(sole_argument(invocation, *this)));
    const Checkpoint checkpoint = source.fetch(fs::temp_directory_path());
    print_output(
        printable((checkpoint.format_version > 0 ? about_the_run(checkpoint) : "") + about_the_tensors(checkpoint)));
    return ExitCode::ok;
  }
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace trainctl::cli
