#include "base/files.h"
#include "cli/command.h"
#include "cli/values.h"
#include "export/export_weights.h"
#include "export/gguf.h"
#include "export/onnx.h"

namespace trainctl::cli {

namespace {

class Export final : public Command {
 public:
  About about() const override {
    return {.name = "export",
            .usage = "CHECKPOINT -o DIR|FILE.gguf|FILE.onnx",
            .summary = "Write a model for Python, for llama.cpp or for ONNX Runtime."};
  }

  void declare(Options& options) override {
    options.option("-o,--output", folder_, "The folder to write to, or the GGUF or ONNX file.");
    options.option("--format", format_, "safetensors, gguf or onnx. Default: as the output's name ends.");
    options.option("--python", python_, "For ONNX: the Python that has PyTorch's exporter. Default: python3.");
    options.flag("--overwrite", options_.may_overwrite, "Replace files of the same names.");
    options.flag("--averaged", options_.is_averaged,
                 "Write the average that swa has so far. That of ema is the default.");
    options.flag("--no-average", options_.is_unaveraged, "Write the last step's weights, though ema's were evaluated.");
    options.flag("--adapter", options_.is_adapter,
                 "Write only what `lora` trained, in PEFT's layout. Otherwise it is merged in.");
    options.option("--dtype", dtype_,
                   "fp32, fp16, bf16, or q8_0 for GGUF. Default: that of the pretrained weights, or else fp32.");
  }

  ExitCode run(const Invocation& invocation) override {
    const std::string& checkpoint = sole_argument(invocation, *this);
    if (folder_.empty()) throw usage_error(*this, "-o is missing");
    if (options_.is_averaged && options_.is_unaveraged) {
      throw usage_error(*this, "--averaged and --no-average conflict");
    }
    if (is_among(dtype_, {"f32", "f16"})) dtype_.insert(1, "p");  // As llama.cpp writes them.
    const bool quantises = dtype_ == "q8_0";
    if (!quantises) options_.dtype = if_chosen<ExportDtype>("--dtype", dtype_);
    if (format_.empty()) {
      const std::string ending = lower(fs::path(folder_).extension().native());
      format_ = is_among(ending, {".gguf", ".onnx"}) ? ending.substr(1) : "safetensors";
    }
    if (!python_.empty() && format_ != "onnx") throw usage_error(*this, "--python is for --format onnx");
    if (format_ == "onnx") {
      if (options_.is_adapter) throw usage_error(*this, "--adapter and ONNX conflict, since ONNX has the whole model");
      if (!dtype_.empty() && dtype_ != "fp32") throw usage_error(*this, "--dtype is always fp32 for ONNX");
      const std::string python = python_.empty() ? "python3" : expand_home(python_).native();
      export_onnx(expand_home(checkpoint), expand_home(folder_), options_, python);
    } else if (format_ == "gguf") {
      if (options_.is_adapter) {
        throw usage_error(*this, "--adapter and GGUF conflict, since GGUF has the adapters merged in");
      }
      export_gguf(expand_home(checkpoint), expand_home(folder_), options_, quantises);
    } else {
      if (format_ != "safetensors") throw usage_error(*this, "--format is safetensors, gguf or onnx");
      if (quantises) throw usage_error(*this, "--dtype q8_0 is for --format gguf");
      export_weights(expand_home(checkpoint), expand_home(folder_), options_);
    }
    return ExitCode::ok;
  }

 private:
  std::string folder_;
  std::string format_;
  std::string dtype_;
  std::string python_;
  ExportOptions options_;
};

}  // namespace

std::unique_ptr<Command> export_command() { return std::make_unique<Export>(); }

}  // namespace trainctl::cli
