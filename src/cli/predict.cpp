#include "inference/predict.h"

#include <random>

#include "base/signals.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/values.h"
#include "io/tabular/prediction_file.h"
#include "io/tabular/row_source.h"

namespace trainctl::cli {

namespace {

class Predict final : public Command {
 public:
  About about() const override {
    return {.name = "predict",
            .usage = "CHECKPOINT INPUT [-o FILE]",
            .summary = "Predict from a table, images, text or arrays, in their order."};
  }

  void declare(Options& options) override {
    options.option("-o,--output", output_, "Write to this file, not to stdout.");
    options.option("--format", format_, "csv or jsonl. Default: jsonl if the file's name ends so.");
    options.flag("--probabilities", options_.with_probabilities, "Add a column for each class.");
    options.option("--id", id_, "A column to copy to the output. Default: the training data's id column.");
    options.repeated("--text", options_.text_columns,
                     "The column of text; twice for a pair. Default: the training data's, or else `text`.");
    options.option("--decimal", decimal_,
                   "point or comma: the mark in a number like 1,234. Default: the training data's.");
    options.option("--date_order,--date-order", date_order_,
                   "day_first or month_first: the same for a date like 01/02/2024.");
    options.option("--delimiter", delimiter_, "The table's delimiter. Default: inferred.");
    options.option("--encoding", encoding_, "The text's encoding. Default: inferred.");
    options.option("--sheet", sheet_, "A workbook's sheet. Default: the one that holds such a table.");
    options.repeated("--missing", options_.input.missing, "A text that counts as blank, besides the training data's.");
    options.flag("--pad_rows,--pad-rows", options_.input.pad_rows, "Take the cells that a short row lacks for blank.");
    options.flag("--skip_bad,--skip-bad", options_.input.skip_bad, "Leave out images that cannot be decoded.");
    options.option("--device", device_, device_help);
    options.option("--batch_size,--batch-size", batch_size_,
                   "Samples at a time. Default: as in evaluation, up to 256.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::vector<std::string>& arguments = plain_arguments(invocation, *this, 2);
    const std::string checkpoint = expand_home(arguments[0]);
    fs::path input = arguments[1] == "-" ? "/dev/stdin" : expand_home(arguments[1]);
    read_options();
    const std::optional<fs::path> file = output_file(output_, {checkpoint, input});
    if (file) require_replaceable(*file, "file of predictions", looks_like_predictions);
    // A table is read twice, so what comes down a pipe is kept in a file.
    const ScratchFile copy(fs::temp_directory_path() / ("trainctl-input-" + hex(std::random_device{}())));
    if (std::error_code absent; fs::is_other(input, absent)) {
      File source = File::to_read(input, ExitCode::bad_data);
      make_folder(copy.path());
      fs::permissions(copy.path(), fs::perms::owner_all);
      input = copy.path() / "stdin";
      File kept = File::to_append(input);
      for (std::string block; !(block = source.take(1U << 20U)).empty();) kept.write(block);
    }
    catch_stop_signals();
    try {
      write_predictions(checkpoint, input, file);
    } catch (const BadKey& error) {
      throw Error(ExitCode::bad_recipe, "--", error.what());
    } catch (const Error& error) {
      // The copy is gone by the time that the message is read.
      const std::string source = arguments[1] == "-" ? "stdin" : arguments[1];
      throw Error(error.code(), replace_all(error.what(), (copy.path() / "stdin").native(), source));
    }
    return ExitCode::ok;
  }

 private:
  void read_options() {
    const std::string ending = lower(fs::path(output_).extension().native());
    if (format_.empty()) format_ = ending == ".jsonl" || ending == ".ndjson" ? "jsonl" : "csv";
    if (format_ != "csv" && format_ != "jsonl") {
      throw Error(ExitCode::bad_recipe, "--format: ", format_, " is not an option; choose from csv, jsonl");
    }
    for (const char* other : {".json", ".tsv", ".parquet", ".xlsx", ".gz", ".npy", ".npz", ".safetensors"}) {
      if (ending == other) {
        throw Error(ExitCode::bad_recipe, "-o: predictions are not written as ", ending,
                    "; name a .csv or .jsonl file");
      }
    }
    options_.as_json_lines = format_ == "jsonl";
    if (!batch_size_.empty()) options_.batch_size = count_option("--batch_size", batch_size_, 1);
    options_.device = if_chosen<DeviceRequest>("--device", device_);
    options_.input.decimal = if_chosen<DecimalMark>("--decimal", decimal_);
    options_.input.date_order = if_chosen<DateOrder>("--date_order", date_order_);
    options_.input.id = if_given(id_);
    options_.input.delimiter = if_given(delimiter_);
    read_option("--delimiter", [&] { delimiter_named(options_.input.delimiter); });
    options_.input.encoding = if_given(encoding_);
    options_.input.sheet = if_given(sheet_);
  }

  void write_predictions(const std::string& checkpoint, const fs::path& input,
                         const std::optional<fs::path>& file) const {
    if (!file) {
      stream_output([&](ByteSink& out) { predict(checkpoint, input, options_, out); });
      return;
    }
    AtomicFile out(*file);
    predict(checkpoint, input, options_, out);
    out.commit();
  }

  PredictOptions options_;
  std::string output_;
  std::string format_;
  std::string id_;
  std::string decimal_;
  std::string date_order_;
  std::string delimiter_;
  std::string encoding_;
  std::string sheet_;
  std::string batch_size_;
  std::string device_;
};

}  // namespace

std::unique_ptr<Command> predict_command() { return std::make_unique<Predict>(); }

}  // namespace trainctl::cli
