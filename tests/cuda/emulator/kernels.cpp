#include "cuda/emulator/kernels.h"

#include <cstring>
#include <memory>

#include "cuda/emulator/primitives.h"
// The kernels build on the primitives.
#include "device/cuda/kernels/all.h"

namespace lathe::cuda::emulator {
namespace {

void run_grid(Block& block, Grid grid, uint32_t threads, std::span<std::byte> shared,
              const std::function<void()>& kernel) {
  if (grid.y > Grid::kMostYz || grid.z > Grid::kMostYz)
    throw std::runtime_error("a grid is too large");
  block.blocks_y = grid.y;
  const size_t count = size_t{grid.x} * grid.y * grid.z;
  for (size_t turn = 0; turn < count; ++turn) {
    const size_t i = block.runs_backwards() ? count - 1 - turn : turn;
    block.index = {static_cast<uint32_t>(i % grid.x), static_cast<uint32_t>(i / grid.x % grid.y),
                   static_cast<uint32_t>(i / grid.x / grid.y)};
    std::memset(shared.data(), kPoison, shared.size());
    block.run(threads, kernel);
  }
}

struct HostLauncher {
  template <class Kernel, class Arguments>
  void run(Grid grid, const Arguments& arguments) const {
    const auto shared = std::make_unique<typename Kernel::Shared>();
    run_grid(block, grid, Kernel::kThreads, std::as_writable_bytes(std::span(shared.get(), 1)),
             [&] { Kernel::run(arguments, *shared); });
  }

  Block& block;
};

}  // namespace

void run_operation(Block& block, const Operation& operation) {
  launch_operation(HostLauncher{block}, operation);
}

}  // namespace lathe::cuda::emulator
