#include <algorithm>

#include "base/printable.h"
#include "base/table.h"
#include "checkpoint/base_tensors.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "models/hub/peft_adapter.h"
#include "train/run/pretrained_run.h"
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

std::string about_the_run(const Checkpoint& checkpoint, const std::optional<BaseWeights>& base) {
  Table facts{.columns = {"run", checkpoint.run_name}};
  facts.rows.push_back({{"format_version"}, {cat(checkpoint.format_version)}});
  facts.rows.push_back({{"weights_only"}, {checkpoint.weights_only ? "true" : "false"}});
  if (base) facts.rows.push_back({{"base"}, {base->name()}});
  for (const auto& [name, counter] : clock_counters) {
    facts.rows.push_back({{std::string(name)}, {cat(checkpoint.clock.*counter)}});
  }
  if (checkpoint.data_record) facts.rows.push_back({{"data"}, {checkpoint.data_record->fingerprint}});
  for (const auto& [name, value] : checkpoint.numbers("metrics")) facts.rows.push_back({{name}, Cell::of(value)});
  return cat(shown(std::move(facts)), "recipe\n  ", replace_all(trim(checkpoint.recipe), "\n", "\n  "), "\n\n");
}

std::string about_the_tensors(const Checkpoint& checkpoint, const std::optional<BaseWeights>& base) {
  Table table{.columns = {"tensor", "type", "shape", "bytes"}};
  std::int64_t total = 0;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    table.rows.push_back({{name}, {tensor.dtype}, {shape_text(tensor.shape)}, {with_commas(std::ssize(tensor.bytes))}});
    total += std::ssize(tensor.bytes);
  }
  if (base) {
    for (const auto& [name, entry] : base->tensors) table.rows.push_back({{"model." + name}, {}, {"in the base"}, {}});
  }
  for (const auto& [alias, name] : checkpoint.aliases) table.rows.push_back({{alias}, {}, {"same as " + name}, {}});
  return cat(shown(std::move(table)), checkpoint.tensors.size(), " tensors, ", with_commas(total), " bytes; ",
             checkpoint.format_version > 0 ? "all checksums match\n"
                                           : "weights from elsewhere, with no checksums to verify\n");
}

std::string about_the_model(Repository& repository) {
  const Weights weights =
      PeftAdapter::is_in(repository) ? read_adapter_weights(repository) : read_pretrained_weights(repository);
  Table table{.columns = {"tensor", "type", "shape", "bytes"}};
  std::int64_t total = 0;
  for (const auto& [name, view] : weights) {
    table.rows.push_back({{name}, {view.dtype}, {shape_text(view.shape)}, {with_commas(std::ssize(view.bytes))}});
    total += std::ssize(view.bytes);
  }
  return cat(shown(std::move(table)), weights.size(), " tensors, ", with_commas(total), " bytes",
             repository.commit().empty() ? "" : ", at commit " + repository.commit(), '\n');
}

class Inspect final : public Command {
 public:
  About about() const override {
    return {.name = "inspect",
            .usage = "CHECKPOINT",
            .summary = "Verify a checkpoint, and show its time, recipe and tensors."};
  }

  ExitCode run(const Invocation& invocation) override {
    const std::string named = expand_home(sole_argument(invocation, *this));
    if (names_pretrained_model(named)) {
      print_output(printable(about_the_model(Repository::open(named))));
      return ExitCode::ok;
    }
    const LoadSettings source = checkpoint_named(named);
    Checkpoint checkpoint = source.fetch(fs::temp_directory_path());
    const std::optional<BaseWeights> base = left_to_base(checkpoint, source.shown_path());
    const std::string run = checkpoint.format_version > 0 ? about_the_run(checkpoint, base) : "";
    print_output(printable(run + about_the_tensors(checkpoint, base)));
    if (base) {
      add_base_tensors(checkpoint, source.shown_path());
      print_output(cat(counted(std::ssize(base->tensors), "tensor"), " in the base; all checksums match\n"));
    }
    return ExitCode::ok;
  }
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace trainctl::cli
