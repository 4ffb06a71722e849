// A stand-in for the part of the CUDA runtime that the tests use, so that the same objects link
// against either. Work runs at once, unless its stream is being captured. LOWPREC_PTX_TARGET, such
// as sm_90, picks the PTX in the program's uncompressed fat binaries.
#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string_view>

#include "machine.hpp"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {};

namespace {

struct function {
  const std::string* module;
  std::string name;
  std::unique_ptr<ptx::kernel> program;
};

struct configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};

struct device {
  std::deque<std::string> modules;
  std::map<const void*, function> functions;
  std::map<const std::byte*, size_t> allocations;
  configuration pending{};
  cudaStream_t capturing = nullptr;
  std::unique_ptr<CUgraph_st> captured;
  cudaError_t last_error = cudaSuccess;
};

device& the_device() {
  static auto* const instance = new device;  // Registration runs before main, and ends after it.
  return *instance;
}

std::string target() {
  const char* name = std::getenv("LOWPREC_PTX_TARGET");
  return name == nullptr ? "sm_90" : name;
}

cudaError_t report(cudaError_t error) {
  if (error != cudaSuccess) the_device().last_error = error;
  return error;
}

// For calls that wait for the device, which a capture forbids.
cudaError_t synchronising() {
  return report(the_device().captured ? cudaErrorStreamCaptureUnsupported : cudaSuccess);
}

cudaError_t enqueue(cudaStream_t stream, const std::function<void()>& work) {
  device& gpu = the_device();
  if (gpu.captured && stream == nullptr) return report(cudaErrorStreamCaptureImplicit);
  if (gpu.captured && stream == gpu.capturing) {
    gpu.captured->work.push_back(work);
  } else {
    work();
  }
  return cudaSuccess;
}

ptx::kernel& program_of(const void* host_function) {
  function& entry = the_device().functions.at(host_function);
  if (!entry.program) {
    if (entry.module->empty()) ptx::fail("this program has no PTX for " + target());
    entry.program = std::make_unique<ptx::kernel>();
    ptx::translate(*entry.module, entry.name, *entry.program);
  }
  return *entry.program;
}

cudaError_t copy(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                 cudaStream_t stream) {
  const auto on_device = [&](const void* address) {
    return ptx::is_device_memory(static_cast<const std::byte*>(address), size);
  };
  if (size == 0) return cudaSuccess;
  if (on_device(to) != (kind != cudaMemcpyDeviceToHost) ||
      on_device(from) != (kind != cudaMemcpyHostToDevice)) {
    return report(cudaErrorInvalidValue);
  }
  return enqueue(stream, [=] { std::memcpy(to, from, size); });
}

}  // namespace

bool ptx::is_device_memory(const std::byte* address, size_t size) {
  const auto& allocations = the_device().allocations;
  auto found = allocations.upper_bound(address);
  return found != allocations.begin() && (--found, address + size <= found->first + found->second);
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  const char* binary = static_cast<const char**>(wrapper)[1];
  uint64_t size = 0;
  std::memcpy(&size, binary + 8, sizeof size);
  const std::string_view bytes(binary + 16, size);
  std::string_view text =
      bytes.substr(std::min<size_t>(size, bytes.find(".target " + target() + "\n")));
  text = text.substr(0, text.find('\0'));
  return reinterpret_cast<void**>(&the_device().modules.emplace_back(text));
}
void __cudaRegisterFatBinaryEnd(void** /*module*/) {}
void __cudaUnregisterFatBinary(void** /*module*/) {}
char __cudaInitModule(void** /*module*/) { return 1; }
void __cudaRegisterVar(void** /*module*/, ...) {}
void __cudaRegisterFunction(void** module, const char* host_function, char* /*device_function*/,
                            const char* name, ...) {
  the_device().functions[host_function] = {reinterpret_cast<const std::string*>(module), name,
                                           nullptr};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                     cudaStream_t stream) {
  the_device().pending = {grid, block, shared_bytes, stream};
  return 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       cudaStream_t* stream) {
  const configuration& pending = the_device().pending;
  *grid = pending.grid;
  *block = pending.block;
  *shared_bytes = pending.shared_bytes;
  *stream = pending.stream;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* host_function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  ptx::kernel& program = program_of(host_function);
  const unsigned threads = block.x * block.y * block.z;
  if (grid.x * grid.y * grid.z == 0 || threads == 0 || threads > program.max_threads) {
    return report(cudaErrorInvalidConfiguration);
  }
  if (program.shared_bytes + shared_bytes > size_t{48} * 1024 &&
      shared_bytes > program.allowed_dynamic_bytes)
    return report(cudaErrorInvalidValue);
  std::vector<std::byte> bytes;
  for (const ptx::parameter& parameter : program.parameters) {
    bytes.resize(parameter.offset + parameter.size);
    std::memcpy(&bytes[parameter.offset], *arguments++, parameter.size);
  }
  return enqueue(stream, [=, &program] {
    std::copy(bytes.begin(), bytes.end(), program.arguments.begin());
    ptx::run(program, {grid.x, grid.y, grid.z}, {block.x, block.y, block.z}, shared_bytes);
  });
}
cudaError_t __cudaGetKernel(const void** handle, const void* host_function) {
  *handle = host_function;
  return cudaSuccess;
}
cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments,
                               size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* host_function,
                                void** arguments) {
  return cudaLaunchKernel(host_function, config->gridDim, config->blockDim, arguments,
                          config->dynamicSmemBytes, config->stream);
}

cudaError_t cudaMalloc(void** address, size_t size) {
  if (synchronising() != cudaSuccess) return synchronising();
  if (posix_memalign(address, 256, size) != 0) return report(cudaErrorMemoryAllocation);
  std::memset(*address, 0xA5, size);
  the_device().allocations[static_cast<const std::byte*>(*address)] = size;
  return cudaSuccess;
}
cudaError_t cudaFree(void* address) {
  the_device().allocations.erase(static_cast<const std::byte*>(address));
  std::free(address);
  return cudaSuccess;
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  return copy(to, from, size, kind, nullptr);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return copy(to, from, size, kind, stream);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t size, cudaStream_t stream) {
  return enqueue(stream, [=] { std::memset(to, value, size); });
}
cudaError_t cudaMemset(void* to, int value, size_t size) {
  return cudaMemsetAsync(to, value, size, nullptr);
}

cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  *stream = new CUstream_st;
  return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}
// Events measure nothing here: every interval is a millisecond. They let a benchmark be rehearsed.
cudaError_t cudaEventCreate(cudaEvent_t* /*event*/) { return cudaSuccess; }
cudaError_t cudaEventDestroy(cudaEvent_t /*event*/) { return cudaSuccess; }
cudaError_t cudaEventRecord(cudaEvent_t /*event*/, cudaStream_t /*stream*/) { return cudaSuccess; }
cudaError_t cudaEventSynchronize(cudaEvent_t /*event*/) { return synchronising(); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t /*start*/, cudaEvent_t /*end*/) {
  *milliseconds = 1;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return synchronising(); }
cudaError_t cudaDeviceSynchronize() { return synchronising(); }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  the_device().capturing = stream;
  the_device().captured = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}
cudaError_t cudaStreamEndCapture(cudaStream_t /*stream*/, cudaGraph_t* graph) {
  *graph = the_device().captured.release();
  return cudaSuccess;
}
cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* /*nodes*/, size_t* count) {
  *count = graph->work.size();
  return cudaSuccess;
}
cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}
cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t /*stream*/) {
  for (const auto& work : executable->work) work();
  return cudaSuccess;
}
cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}
cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}
cudaError_t cudaGetDevice(int* number) {
  *number = 0;
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int /*number*/) { return cudaSuccess; }
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*number*/) {
  const int version = std::stoi(target().substr(3));
  if (attribute == cudaDevAttrComputeCapabilityMajor) {
    *value = version / 10;
  } else if (attribute == cudaDevAttrComputeCapabilityMinor) {
    *value = version % 10;
  } else if (attribute == cudaDevAttrMultiProcessorCount) {
    *value = 2;
  } else {
    ptx::fail("unknown device attribute " + std::to_string(attribute));
  }
  return cudaSuccess;
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*function*/) {
  *attributes = {};
  attributes->ptxVersion = attributes->binaryVersion = std::stoi(target().substr(3));
  return cudaSuccess;
}
cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) ptx::fail("unknown attribute");
  ptx::kernel& program = program_of(function);
  const size_t most = size_t{1024} * (target() == "sm_75" ? 64 : 99);  // Ada's is the next least.
  if (program.shared_bytes + value > most) return report(cudaErrorInvalidValue);
  program.allowed_dynamic_bytes = value;
  return cudaSuccess;
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks,
                                                                   const void* /*function*/,
                                                                   int /*threads*/,
                                                                   size_t /*shared_bytes*/,
                                                                   unsigned /*flags*/) {
  *blocks = 1;
  return cudaSuccess;
}

cudaError_t cudaPeekAtLastError() { return the_device().last_error; }
cudaError_t cudaGetLastError() {
  const cudaError_t error = the_device().last_error;
  the_device().last_error = cudaSuccess;
  return error;
}
const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaSuccess ? "no error" : "an error of the stand-in CUDA runtime";
}
const char* cudaGetErrorName(cudaError_t error) { return cudaGetErrorString(error); }

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier, readability-inconsistent-declaration-parameter-name)
