#pragma once

#include <functional>

#include "core/batch.h"
#include "core/data_info.h"
#include "data/dataset_hparams.h"

namespace trainctl {

// A teacher gets the student's samples as it was trained to take them.

/// A table is read for each of the two, since their columns and tokenizers may differ. The samples of `student` then
/// have the inputs of `teacher` among their side inputs.
DatasetPtr with_teacher_inputs(DatasetPtr student, DatasetPtr teacher);
/// Puts those in the place of the student's.
Batch teacher_inputs_of(Batch batch);

/// For all other data the teacher sees the student's own inputs, augmented and mixed alike, on its own scale and at its
/// own size. Throws BadKey if they do not suit it.
std::function<Batch(Batch)> converter_of_inputs(const DataInfo& student, const ModelNeeds& student_needs,
                                                const DataInfo& teacher, const ModelNeeds& teacher_needs);

}  // namespace trainctl
