#pragma once

namespace trainctl::simulated {

/// From now on the GPU comes to no event, and a host that waits for one spins, as CUDA's does.
void hang_gpu();

}  // namespace trainctl::simulated
