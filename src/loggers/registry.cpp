#include "loggers/object_store_logger.h"

namespace trainctl {

const Registry& LoggerHparams::registry() {
  static const Registry loggers{
      .kinds = {kind<ObjectStoreLogger>()},
      .refusals = {
          {{"progress_bar"}, "this logger is not built yet; use the top-level keys progress_bar and log_to_console"},
          {{"file", "in_memory", "wandb", "csv", "tensorboard", "mlflow"},
           "this logger is not built yet; every run writes its metrics to metrics.jsonl"}}};
  return loggers;
}

}  // namespace trainctl
