#pragma once

#include <string>

namespace trainctl {

// From what a core of each kind achieves. Timing one would make two drafts of a file differ.

double seconds_for_flops(double flops);
/// Of single weights, by AdamW.
double seconds_for_updates(double updates);

std::string rough_duration(double seconds);
/// With the number of cores.
std::string duration_on_this_machine(double seconds);

}  // namespace trainctl
