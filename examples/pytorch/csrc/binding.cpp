// From PyTorch's tensors to the pointers of kernels.hpp. The Python side has checked shapes, types
// and devices; lowprec checks the lengths.
#include <ATen/ATen.h>
#include <ATen/Parallel.h>
#include <pybind11/stl.h>
#include <torch/csrc/utils/pybind.h>

#include <optional>

#include "kernels.hpp"

#ifdef LOWPREC_TORCH_CUDA
#include <c10/cuda/CUDAStream.h>
#endif

namespace lowprec_torch {
namespace {

namespace py = pybind11;
using at::Tensor;
using maybe_tensor = std::optional<Tensor>;
// Weights, gradient, state arrays, id and offset.
using slot = std::tuple<Tensor, maybe_tensor, std::vector<Tensor>, uint32_t, uint64_t>;

void require(const lp::status& result) {
  TORCH_CHECK(result.cuda_error() == 0, "CUDA error: ", result.message());
  TORCH_CHECK_VALUE(result.ok(), result.message());
}

template <class T>
T* pointer(const maybe_tensor& tensor) {
  if (!tensor) return nullptr;
  TORCH_CHECK_VALUE(tensor->nbytes() == sizeof(T), "a scalar or a total has the wrong size");
  return static_cast<T*>(tensor->data_ptr());
}

template <class T>
lp::span<T> items(const Tensor& tensor) {
  return {static_cast<T*>(tensor.data_ptr()), tensor.nbytes() / sizeof(T)};
}

arrays arrays_of(const slot& one) {
  const auto& [weights, gradient, state, id, offset] = one;
  arrays result{weights.data_ptr(),
                gradient ? gradient->data_ptr() : nullptr,
                static_cast<size_t>(weights.numel()),
                {},
                id,
                offset};
  result.state.separate = true;
  TORCH_CHECK_VALUE(state.size() <= optim::max_state_arrays, "too many state arrays");
  for (size_t at = 0; at < state.size(); ++at)
    result.state.arrays[at] = items<std::byte>(state[at]);
  return result;
}

tensor_list arrays_of(const std::vector<slot>& slots) {
  tensor_list list;
  list.reserve(slots.size());
  for (const slot& one : slots) list.push_back(arrays_of(one));
  return list;
}

// Makes a tensor's device the current one while it lives, and knows its stream.
struct device_of : place {
  c10::DeviceGuard guard;

  explicit device_of(const Tensor& tensor) : place{at::get_num_threads()}, guard(tensor.device()) {
#ifdef LOWPREC_TORCH_CUDA
    if (tensor.is_cuda()) stream = c10::cuda::getCurrentCUDAStream().stream();
#endif
  }
};

const std::map<std::string, kernel_table>& tables() {
  static const auto all = [] {
    std::map<std::string, kernel_table> by_device;
    add_cpu_adamw(by_device["cpu"]);
    add_cpu_one_moment(by_device["cpu"]);
#ifdef LOWPREC_TORCH_CUDA
    add_cuda_adamw(by_device["cuda"]);
    add_cuda_one_moment(by_device["cuda"]);
#endif
    return by_device;
  }();
  return all;
}

Tensor begin(const kernels& self, const Tensor& count, uint64_t seed, const maybe_tensor& rate,
             const maybe_tensor& scale, const maybe_tensor& found_inf, const Tensor& statistics,
             double max_norm, const Tensor& report) {
  Tensor control = at::empty({sizeof(optim::step_control) / 8}, count.options());
  require(self.begin(
      device_of(count),
      {pointer<optim::step_control>(control), pointer<int64_t>(count), seed, pointer<double>(rate),
       pointer<float>(scale), pointer<float>(found_inf),
       pointer<lp::gradient_statistics>(statistics), max_norm, *pointer<double[2]>(report)}));
  return control;
}

void step(const kernels& self, const hyperparameters& values, const std::vector<slot>& slots,
          const Tensor& control, const maybe_tensor& metrics) {
  const auto* stored = pointer<optim::step_control>(control);
  TORCH_CHECK_VALUE(!metrics || self.measured_step != nullptr, "only AdamW measures its descent");
  require(metrics ? self.measured_step(device_of(control), values, arrays_of(slots), stored,
                                       pointer<lp::descent_metrics>(metrics))
                  : self.step(device_of(control), values, arrays_of(slots), stored));
}

void transfer(const kernels& self, const slot& one, const Tensor& weights, const Tensor& first,
              const Tensor& second, std::optional<uint64_t> import_seed) {
  TORCH_CHECK_VALUE(self.export_state != nullptr, "only AdamW's state moves to and from fp32");
  const optim::fp32_state<float> values{items<float>(weights), items<float>(first),
                                        items<float>(second)};
  require(import_seed ? self.import_state(device_of(weights), arrays_of(one), values, *import_seed)
                      : self.export_state(device_of(weights), arrays_of(one), values));
}

// The measures of several devices, each copied to the host.
std::tuple<double, double, double, double> read_descent(const std::vector<Tensor>& parts) {
  lp::descent_metrics all{};
  for (const Tensor& part : parts) all.merge(*pointer<lp::descent_metrics>(part.cpu()));
  return {all.ideal(), all.quality(), all.visible_quality(), all.lost_share()};
}

void define(py::module_& module) {
  const py::call_guard<py::gil_scoped_release> without_the_lock;
  py::class_<kernels>(module, "Kernels")
      .def_property_readonly("layout",
                             [](const kernels& self) {
                               std::vector<std::pair<std::string, size_t>> layout;
                               for (const state_array& array : self.layout)
                                 layout.emplace_back(array.dtype, array.elements_per_item);
                               return layout;
                             })
      .def("check",
           [](const kernels& self, const hyperparameters& values) { require(self.check(values)); })
      .def(
          "measure",
          [](const kernels& self, const std::vector<slot>& slots, const Tensor& statistics) {
            require(self.measure(device_of(statistics), arrays_of(slots),
                                 pointer<lp::gradient_statistics>(statistics)));
          },
          without_the_lock)
      .def(
          "resynchronize",
          [](const kernels& self, const std::vector<slot>& slots) {
            require(self.resynchronize(device_of(std::get<0>(slots.at(0))), arrays_of(slots)));
          },
          without_the_lock)
      .def("begin", begin)
      .def("step", step, without_the_lock)
      .def("transfer", transfer, without_the_lock);
  module.def("kernels", tables, py::return_value_policy::reference);
  module.def("read_descent", read_descent);
  module.attr("STATE_VERSION") = optim::state_version;
  module.attr("STATISTICS_WORDS") = sizeof(lp::gradient_statistics) / 8;
  module.attr("METRICS_WORDS") = sizeof(lp::descent_metrics) / 8;
}

}  // namespace
}  // namespace lowprec_torch

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { lowprec_torch::define(module); }
