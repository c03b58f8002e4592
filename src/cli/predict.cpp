#include "inference/predict.h"

#include <random>

#include "base/log_alias.h"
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
    options.option("-o", output_, "Write to this file, not to stdout. For masks, name a folder.");
    options.option("--output", output_name_,
                   "The output to write, for a model that names its own. Otherwise it is -o.");
    options.option("--format", format_,
                   "csv, jsonl, parquet, npy for embeddings or one output, or coco for boxes. Default: as the file's "
                   "name ends, or else csv.");
    options.flag("--probabilities", options_.with_probabilities, "Add a column for each class.");
    options.option("--overlays", overlays_, "A folder for the images with their masks or boxes drawn on them.");
    options.option("--threshold", threshold_,
                   "The least score of a box, a label or the positive class. Default: the objective's.");
    options.option("--id", id_, "A column to copy to the output. Default: the training data's id column.");
    options.repeated("--text", options_.input.text_columns,
                     "The column of text; twice for a pair. Default: the training data's, or else `text`.");
    options.option("--prompt", prompt_,
                   "For embeddings: query, document, none, or another of the model's prompts. Default: the model's.");
    options.option("--decimal", decimal_,
                   "point or comma: the mark in a number like 1,234. Default: the training data's.");
    options.option("--date_order,--date-order", date_order_,
                   "day_first or month_first: the same for a date like 01/02/2024.");
    options.option("--delimiter", delimiter_, "The table's delimiter. Default: inferred.");
    options.option("--encoding", encoding_, "The text's encoding. Default: inferred.");
    options.option("--sheet", sheet_, "A workbook's sheet. Default: the one that holds such a table.");
    options.repeated("--missing", options_.input.missing, "A text that counts as blank, besides the training data's.");
    options.flag("--pad_rows,--pad-rows", options_.input.pad_rows,
                 "Take missing cells of a row, or missing keys, for blank.");
    options.flag("--skip_bad,--skip-bad", options_.input.skip_bad, "Leave out images that cannot be decoded.");
    options.option("--device", device_, device_help);
    options.option("--batch_size,--batch-size", batch_size_,
                   "Samples at a time. Default: as in evaluation, up to 256.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::vector<std::string>& arguments = plain_arguments(invocation, *this, 2);
    const std::string checkpoint = expand_home(arguments[0]);
    fs::path input = arguments[1] == "-" ? "/dev/stdin" : expand_home(arguments[1]);
    Predictor predictor(checkpoint);
    if (!output_name_.empty()) read_output_name(predictor);
    if (!output_.empty() && !names_a_table(output_) && predictor.predicts_masks()) {
      options_.masks = expand_home(std::exchange(output_, ""));
    }
    read_options();
    const std::optional<fs::path> file = output_file(output_, {checkpoint, input});
    if (file) {
      require_replaceable(*file, "file of predictions",
                          [&](std::string_view start) { return looks_like_predictions(*file, start); });
    }
    if (!file && is_among(format_, {"npy", "parquet"})) {
      throw Error(ExitCode::bad_recipe, "--format: ", format_, " is written to a file; name one with -o");
    }
    const ScratchFile copy(fs::temp_directory_path() / ("trainctl-input-" + hex(std::random_device{}())));
    if (std::error_code absent; fs::is_other(input, absent)) {
      make_folder(copy.path());
      fs::permissions(copy.path(), fs::perms::owner_all);
      options_.pipe = std::exchange(input, copy.path() / "stdin");
      options_.streams = !file;
    }
    const log::Alias alias(copy.path() / "stdin", arguments[1] == "-" ? "stdin" : arguments[1]);
    catch_stop_signals();
    try {
      write_predictions(predictor, input, file);
    } catch (const BadKey& error) {
      throw Error(ExitCode::bad_recipe, "--", alias.apply(error.what()));
    } catch (const Error& error) {
      throw Error(error.code(), alias.apply(error.what()));
    }
    return ExitCode::ok;
  }

 private:
  void read_output_name(Predictor& predictor) {
    const bool may_be_name = !names_a_table(output_name_) && output_name_.find('/') == std::string::npos;
    if (!output_.empty() || (may_be_name && predictor.has_named_outputs())) {
      options_.output = output_name_;
    } else {
      output_ = output_name_;
    }
  }

  static bool names_a_table(const std::string& file) {
    return is_among(lower(fs::path(file).extension().native()),
                    {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".npy", ".png"});
  }

  void read_options() {
    const std::string ending = lower(fs::path(output_).extension().native());
    if (format_.empty() && ending == ".ndjson") format_ = "jsonl";
    if (format_.empty() && ending == ".json") format_ = "coco";
    if (format_.empty()) format_ = is_among(ending, {".jsonl", ".parquet", ".npy"}) ? ending.substr(1) : "csv";
    if (!is_among(format_, {"csv", "jsonl", "parquet", "npy", "coco"})) {
      throw Error(ExitCode::bad_recipe, "--format: ", format_,
                  " is not an option; choose from csv, jsonl, parquet, npy, coco");
    }
    const bool is_misnamed =
        ending == ".json" ? format_ != "coco" : is_among(ending, {".parquet", ".npy"}) && ending.substr(1) != format_;
    if (is_misnamed || is_among(ending, {".tsv", ".xlsx", ".gz", ".npz", ".safetensors"})) {
      throw Error(ExitCode::bad_recipe, "-o: predictions are not written as ", ending,
                  is_misnamed ? " in that format" : "", "; name a .csv, .jsonl, .parquet or .npy file");
    }
    options_.wants_arrays = format_ == "npy";
    if (!overlays_.empty()) options_.overlays = expand_home(overlays_);
    if (!threshold_.empty()) {
      options_.threshold = read_option("--threshold", [&] { return Codec<double>::read(Node::scalar(threshold_)); });
      if (options_.threshold < 0 || options_.threshold > 1) {
        throw Error(ExitCode::bad_recipe, "--threshold: is no score; write one from 0 to 1");
      }
    }
    options_.input.prompt_name = if_given(prompt_);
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

  std::unique_ptr<PredictionWriter> text_writer(ByteSink& sink) const {
    if (format_ == "coco") return coco_writer(sink);
    return format_ == "jsonl" ? json_lines_writer(sink) : csv_writer(sink);
  }

  void write_predictions(Predictor& predictor, const fs::path& input, const std::optional<fs::path>& file) const {
    if (!file) {
      stream_output([&](ByteSink& out) { predictor.predict(input, options_, *text_writer(out)); });
      return;
    }
    AtomicFile out(*file);
    std::unique_ptr<PredictionWriter> writer;
    if (format_ == "npy") writer = npy_writer(out);
    if (format_ == "parquet") writer = parquet_writer(out);
    predictor.predict(input, options_, *(writer ? std::move(writer) : text_writer(out)));
    out.commit();
  }

  PredictOptions options_;
  std::string output_;
  std::string output_name_;
  std::string format_;
  std::string overlays_;
  std::string threshold_;
  std::string id_;
  std::string prompt_;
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
