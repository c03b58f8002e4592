#include "base/error.h"
#include "base/installation.h"
#include "io/tabular/prediction_writer.h"

namespace trainctl {

std::unique_ptr<PredictionWriter> parquet_writer(ByteSink& /*sink*/) {
  throw Error(ExitCode::bad_recipe, "-o: this build cannot write Parquet; ", arrow_remedy(),
              ", or name another format");
}

}  // namespace trainctl
