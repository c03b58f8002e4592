#include "train/explain.h"

#include <c10/util/Exception.h>

#include "base/files.h"
#include "base/log.h"
#include "core/device.h"

namespace trainctl {

Error explain(const std::exception_ptr& failure) {
  Error out_of_memory(ExitCode::environment,
                      "out of memory; lower train_batch_size or eval_batch_size, set grad_accum to auto or a larger "
                      "number, or make the model smaller");
  const std::string bug =
      "this is a bug in trainctl; please report it with the recipe, and the output under --python_log_level DEBUG";
  const auto gpu_failure = [](const std::string& cause) {
    return Error(ExitCode::environment, "device: the GPU failed (", cause,
                 "); check it with nvidia-smi, or add --device cpu");
  };
  if (is_out_of_memory(failure)) return out_of_memory;
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error;
  } catch (const fs::filesystem_error& error) {
    return Error(ExitCode::environment, error.path2().empty() ? error.path1() : error.path2(), ": ",
                 error.code().message(), "; check the disk");
  } catch (const std::system_error& error) {
    return Error(ExitCode::environment, "the system refused a request: ", error.code().message(),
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
      return gpu_failure(cause);
    }
    return Error(ExitCode::bug, "a tensor operation failed; ", bug);
  } catch (const std::exception& error) {
    log::debug(error.what());
    // The newest LibTorch's NCCL backend has an exception of its own.
    if (const std::string cause = split(error.what(), "\n")[0]; cause.find("NCCL") != std::string::npos) {
      return gpu_failure(cause);
    }
    return Error(ExitCode::bug, "an internal check failed; ", bug);
  }
}

}  // namespace trainctl
