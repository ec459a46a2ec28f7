// The driver for real cards, on the CUDA runtime.
#include <cuda_runtime.h>

#include <array>
#include <stdexcept>

#include "device/cuda/module/driver.h"
#include "device/cuda/module/primitives.cuh"
// The kernels build on the primitives.
#include "device/cuda/kernels/all.h"

namespace lathe::cuda {
namespace {

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or a later call would report it again
  throw std::runtime_error(std::string(cudaGetErrorString(status)) + " (" +
                           cudaGetErrorName(status) + ")");
}

template <class Kernel, class Arguments>
__global__ __launch_bounds__(Kernel::kThreads, Kernel::kLeastBlocks) void run_kernel(
    const __grid_constant__ Arguments arguments) {
  __shared__ typename Kernel::Shared shared;
  Kernel::run(arguments, shared);
}

struct Launcher {
  template <class Kernel, class Arguments>
  void run(Grid grid, const Arguments& arguments) const {
    if (grid.is_empty()) return;
    run_kernel<Kernel><<<dim3(grid.x, grid.y, grid.z), Kernel::kThreads, 0, stream>>>(arguments);
    check(cudaGetLastError());
  }

  cudaStream_t stream;
};

class RealConnection final : public Connection {
 public:
  explicit RealConnection(int index) : index_(index) {
    check(cudaSetDevice(index_));
    for (cudaStream_t& stream : streams_)
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    for (cudaEvent_t& event : marks_)
      check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  }
  ~RealConnection() override {
    drain();
    for (cudaEvent_t event : marks_) cudaEventDestroy(event);
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
  }

  std::byte* allocate(size_t bytes) override {
    check(cudaSetDevice(index_));
    void* memory = nullptr;
    const cudaError_t status = cudaMalloc(&memory, bytes);
    return if_allocated(status, memory);
  }
  void free(std::byte* memory) noexcept override {
    drain();
    cudaFree(memory);
  }
  std::byte* allocate_pinned(size_t bytes) override {
    check(cudaSetDevice(index_));
    void* memory = nullptr;
    const cudaError_t status = cudaMallocHost(&memory, bytes);
    return if_allocated(status, memory);
  }
  void free_pinned(std::byte* memory) noexcept override {
    drain();
    cudaFreeHost(memory);
  }

  void upload(Queue queue, void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream(queue)));
  }
  void download(void* to, const void* from, size_t bytes) override {
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream()));
    check(cudaStreamSynchronize(stream()));
  }
  void copy(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream()));
  }
  void clear(void* memory, size_t bytes) override {
    check(cudaMemsetAsync(memory, 0, bytes, stream()));
  }
  void launch(const Operation& operation) override {
    launch_operation(Launcher{stream()}, operation);
  }

  void mark(Queue queue, size_t mark) override {
    check(cudaEventRecord(marks_[mark], stream(queue)));
  }
  void hold_until(Queue queue, size_t mark) override {
    check(cudaStreamWaitEvent(stream(queue), marks_[mark]));
  }
  void wait_for(size_t mark) override { check(cudaEventSynchronize(marks_[mark])); }

 private:
  // Each thread has a current card of its own, and any thread may be the caller.
  cudaStream_t stream(Queue queue = Queue::kWork) const {
    check(cudaSetDevice(index_));
    return streams_[static_cast<size_t>(queue)];
  }
  void drain() const noexcept {
    cudaSetDevice(index_);
    for (cudaStream_t each : streams_) cudaStreamSynchronize(each);
  }
  static std::byte* if_allocated(cudaError_t status, void* memory) {
    if (status != cudaErrorMemoryAllocation) check(status);
    cudaGetLastError();
    return status == cudaSuccess ? static_cast<std::byte*>(memory) : nullptr;
  }

  int index_;
  std::array<cudaStream_t, 2> streams_{};
  std::array<cudaEvent_t, kMarks> marks_{};
};

class RealDriver final : public Driver {
 public:
  size_t cards() override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorInsufficientDriver) {
      throw std::runtime_error("NVIDIA's driver is missing, or too old for CUDA " +
                               std::to_string(CUDART_VERSION / 1000) +
                               "; install a current one, and give a container --gpus all");
    }
    if (status != cudaErrorNoDevice) check(status);
    return status == cudaSuccess ? count : 0;
  }

  CardInfo describe(size_t index) override {
    cudaDeviceProp properties{};
    check(cudaGetDeviceProperties(&properties, index));
    CardInfo card{index, properties.name, properties.totalGlobalMem};
    if (properties.major < 8) {
      card.problem = "lathe needs compute capability 8.0 (Ampere) or later";
      return card;
    }
    try {
      int kilohertz = 0;
      check(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, index));
      card.bytes_per_second = 2e3 * kilohertz * properties.memoryBusWidth / 8;
      check(cudaSetDevice(index));
      check(cudaMemGetInfo(&card.free_bytes, &card.total_bytes));
    } catch (const std::runtime_error& error) {
      card.problem = error.what();
    }
    return card;
  }

  std::unique_ptr<Connection> connect(size_t index) override {
    return std::make_unique<RealConnection>(index);
  }
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Driver* lathe_open_cuda_1() { return new RealDriver(); }

}  // namespace lathe::cuda
