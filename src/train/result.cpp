#include "train/result.h"

#include <c10/util/Exception.h>

#include "base/encoding.h"
#include "base/log.h"
#include "core/device.h"

namespace trainctl {
Error explain(const std::exception_ptr& failure) {
  Error out_of_memory(ExitCode::surroundings,
                      "out of memory; lower train_batch_size or eval_batch_size, set grad_accum to auto or a larger "
                      "number, or make the model smaller");
  const std::string bug =
      "this is a bug in trainctl; please report it with the recipe, and the output under --python_log_level DEBUG";
  if (is_out_of_memory(failure)) return out_of_memory;
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error;

  } catch (const fs::filesystem_error& error) {
    return Error(ExitCode::surroundings, error.path2().empty() ? error.path1() : error.path2(), ": ",
                 error.code().message(), "; check the disk");
  } catch (const std::system_error& error) {
    return Error(ExitCode::surroundings, "the system refused a request: ", error.code().message(),
                 "; check the limits on threads and memory");
  } catch (const c10::Error& error) {
    log::debug(error.what());
    const std::string cause = split(error.msg(), "\n")[0];
    if (const std::size_t end = cause.find(" does not have a deterministic"); end != std::string::npos) {
      return Error(ExitCode::bad_recipe, "deterministic_mode: the model's ", cause.substr(0, end),
                   " may not repeat exactly; turn it off, or change the model");
    }
    if (dynamic_cast<const c10::AcceleratorError*>(&error) != nullptr || cause.starts_with("CUDA") ||
        cause.starts_with("NCCL") || cause.starts_with("cuDNN")) {
      return Error(ExitCode::surroundings, "device: the GPU failed (", cause,
                   "); check it with nvidia-smi, or add --device cpu");
    }
    return Error(ExitCode::bug, "a tensor operation failed; ", bug);
  } catch (const std::exception& error) {
    log::debug(error.what());
    return Error(ExitCode::bug, "an internal check failed; ", bug);
  }
}

namespace {

std::string json_path(const std::optional<fs::path>& path) { return path ? json_text(path->native()) : "null"; }

}  // namespace

Result Result::of_failure(const std::exception_ptr& failure) {
  const Error error = explain(failure);
  Result result{.code = error.code(), .status = "failed", .error = error.what()};
  if (error.code() == ExitCode::diverged) result.status = "diverged";
  if (error.code() == ExitCode::interrupted) result.status = "interrupted";
  return result;
}

std::string Result::to_json() const {
  std::vector<std::string> members;
  const auto add = [&](std::string_view name, const auto& value) {
    members.push_back(cat(in_quotes(name), ": ", value));
  };
  add("status", in_quotes(status));
  if (!error.empty()) add("error", json_text(error));
  if (run) {
    add("run_name", run->name.empty() ? "null" : json_text(run->name));
    add("run_dir", json_path(run->folder));
    add("epoch", run->clock.epoch);
    add("batch", run->clock.batch);
    add("sample", run->clock.sample);
    if (run->clock.token > 0) add("token", run->clock.token);
    add("metrics", numbers_as_json(run->metrics));
    add("checkpoint", json_path(run->checkpoint));
    if (run->best_checkpoint) add("best_checkpoint", json_path(run->best_checkpoint));
  }
  if (!records.empty()) add("records", records);
  return cat('{', join(members, ", "), '}');
}

}  // namespace trainctl
