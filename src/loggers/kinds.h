#pragma once

#include "config/fields.h"

namespace trainctl {

// Loggers whose keys no other file reads.
Kind csv_logger_kind();
Kind file_logger_kind();
Kind in_memory_logger_kind();
Kind mlflow_logger_kind();
Kind tensorboard_logger_kind();
Kind wandb_logger_kind();

}  // namespace trainctl
