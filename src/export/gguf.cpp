#include "export/gguf.h"

#include "base/log.h"
#include "export/export_files.h"
#include "export/gguf_model.h"
#include "export/gguf_tensors.h"
#include "export/gguf_tokenizer.h"
#include "io/files/json_tree.h"
#include "models/hub/from_pretrained.h"

namespace trainctl {
namespace {

struct GgufFileType {
  const char* name;
  GgmlType matrices;
  std::int64_t number;  ///< llama.cpp's, for `general.file_type`.
};

GgufFileType gguf_file_type(ExportDtype dtype, bool quantises) {
  if (quantises) return {"q8_0", GgmlType::q8_0, 7};
  if (dtype == ExportDtype::fp32) return {"f32", GgmlType::f32, 0};
  return dtype == ExportDtype::fp16 ? GgufFileType{"f16", GgmlType::f16, 1} : GgufFileType{"bf16", GgmlType::bf16, 32};
}

void require_place_for_gguf(const fs::path& file, bool may_overwrite) {
  std::error_code ignored;
  if (!file.has_filename() || fs::is_directory(file, ignored)) {
    throw Error(ExitCode::bad_recipe, file, ": is a folder, but GGUF is one file; name one, such as ",
                file / "model.gguf");
  }
  if (!path_exists(file)) return;
  if (!fs::is_regular_file(file, ignored) ||
      File::to_read(file, ExitCode::environment).take(GgufWriter::magic.size()) != GgufWriter::magic) {
    throw Error(ExitCode::bad_recipe, file, ": exists already, and is not a GGUF file; name another");
  }
  if (!may_overwrite) throw Error(ExitCode::bad_recipe, file, ": exists already; name a new file, or add --overwrite");
}

void require_language_model(const StoredRun& run, const Model& model) {
  const DataInfo& data = run.checkpoint.data;
  const char* cause = nullptr;
  if (!model.transformers || data.target.kind != TargetKind::next_tokens) {
    cause = "GGUF is for the built-in language models that predict the next token, and this is another model";
  } else if (model.has_own_architecture) {
    cause = "algorithms have changed its architecture, so llama.cpp cannot run it";
  } else if (!data.text.tokenizer) {
    cause = "it has no tokenizer, which llama.cpp needs";
  }
  if (cause != nullptr) throw Error(ExitCode::bad_recipe, run.name, ": ", cause, "; export it to a folder");
}

/// `add` throws BadValue for what llama.cpp lacks.
void add_or_refuse(const StoredRun& run, std::string_view part, const std::function<void()>& add) {
  try {
    add();
  } catch (const BadValue& setting) {
    throw Error(ExitCode::bad_recipe, run.name, ": its ", part, " has ", setting.what(),
                ", which llama.cpp would treat differently; export it to a folder, for transformers");
  }
}

}  // namespace

void export_gguf(const std::string& checkpoint, const fs::path& file, const ExportOptions& options, bool quantises) {
  require_place_for_gguf(file, options.may_overwrite);
  const StoredRun run(checkpoint);
  const Model model = model_to_export(run, options);
  require_language_model(run, model);
  const std::string& config_text = model.assets.at(config_file);
  const std::unique_ptr<TransformerConfig> config = read_text_config(parse_json_object(config_text, config_file));

  GgufWriter writer;
  add_or_refuse(run, "config", [&] { add_gguf_hyperparameters(writer, *config, config_text); });
  add_or_refuse(run, "tokenizer",
                [&] { add_gguf_tokenizer(writer, run.tokenizer(), config->vocab_size.value(), model.assets); });

  const ExportDtype dtype = quantises ? ExportDtype::fp32 : options.dtype.value_or(default_dtype(run, model));
  const GgufFileType type = gguf_file_type(dtype, quantises);
  writer.add_count("general.file_type", type.number);
  writer.add_count("general.quantization_version", 2);
  const ExportFiles files = whole_model_files(run, run.recipe, model, dtype);
  add_or_refuse(run, "model", [&] { add_gguf_tensors(writer, *config, files.weights, type.matrices); });

  AtomicFile output(file);
  writer.write(output);
  output.commit();
  files.rounding->report();
  report_frozen_dtype(run, checkpoint);
  log::info("wrote ", file, " in ", type.name, run.name == checkpoint ? "" : ", from " + run.name);
}

}  // namespace trainctl
