#include "loggers/console.h"
#include "loggers/kinds.h"
#include "loggers/logger_hparams.h"
#include "loggers/object_store_logger.h"

namespace trainctl {

const Registry& LoggerHparams::registry() {
  static const Registry loggers{.kinds = {csv_logger_kind(), file_logger_kind(), in_memory_logger_kind(),
                                          mlflow_logger_kind(), kind<ObjectStoreLogger>(), kind<ProgressBarLogger>(),
                                          tensorboard_logger_kind(), wandb_logger_kind()}};
  return loggers;
}

}  // namespace trainctl
