// The Python module. The Python side has checked shapes, types and devices; lowprec checks lengths.
#include <pybind11/stl.h>

#include "batch.hpp"

namespace lowprec_torch {
namespace {

// Weights, state arrays, id and offset.
using slot = std::tuple<Tensor, std::vector<Tensor>, uint32_t, uint64_t>;

arrays arrays_in(const slot& one) {
  const auto& [weights, state, id, offset] = one;
  arrays result = arrays_of(weights, id, offset);
  TORCH_CHECK_VALUE(state.size() <= optim::max_state_arrays, "too many state arrays");
  for (size_t at = 0; at < state.size(); ++at)
    result.state.arrays[at] = items<std::byte>(state[at]);
  return result;
}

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

void step(batch& self, const hyperparameters& values, uint64_t seed, bool maximize,
          const maybe_tensor& rate, double rate_slack, const maybe_tensor& scale,
          const maybe_tensor& found_inf, const Tensor& statistics, double max_norm,
          const Tensor& report, const maybe_tensor& metrics) {
  self.step(values,
            {seed, maximize, pointer<double>(rate), rate_slack, pointer<float>(scale),
             pointer<float>(found_inf), pointer<lp::gradient_statistics>(statistics), max_norm,
             *pointer<double[2]>(report)},
            metrics);
}

void check_overlaps(const std::vector<const batch*>& batches) {
  lp::overlap_check check;
  for (const batch* one : batches) one->add_arrays_to(check);
  require(check.result());
}

void transfer(const kernels& self, const slot& one, const Tensor& weights, const Tensor& first,
              const Tensor& second, std::optional<uint64_t> import_seed) {
  TORCH_CHECK_VALUE(self.export_state != nullptr, "only AdamW's state moves to and from fp32");
  const optim::fp32_state<float> values{items<float>(weights), items<float>(first),
                                        items<float>(second)};
  require(import_seed ? self.import_state(device_of(weights), arrays_in(one), values, *import_seed)
                      : self.export_state(device_of(weights), arrays_in(one), values));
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
      .def_readonly("layout", &kernels::layout)
      .def_readonly("is_stochastic", &kernels::is_stochastic)
      .def("check",
           [](const kernels& self, const hyperparameters& values) { require(self.check(values)); })
      .def(
          "resynchronize",
          [](const kernels& self, const slot& one) {
            require(self.resynchronize(device_of(std::get<0>(one)), {arrays_in(one)}));
          },
          without_the_lock)
      .def("transfer", transfer, without_the_lock);
  py::class_<member>(module, "Member").def(py::init<std::vector<py::str>, uint32_t, uint64_t>());
  py::class_<batch>(module, "Batch")
      .def(py::init<const kernels&>())
      .def("__len__", &batch::size)
      .def("add", &batch::add)
      .def("measure", &batch::measure, without_the_lock)
      .def("step", step, without_the_lock);
  module.def("check_overlaps", check_overlaps);
  py::list recipes;
  optim::for_each_recipe([&](const char* name, auto /*tag*/) { recipes.append(name); });
  module.attr("RECIPES") = recipes;
  module.def("kernels", tables, py::return_value_policy::reference);
  module.def("read_descent", read_descent);
  module.attr("STATE_VERSION") = optim::state_version;
  module.attr("STATISTICS_WORDS") = sizeof(lp::gradient_statistics) / 8;
  module.attr("METRICS_WORDS") = sizeof(lp::descent_metrics) / 8;
}

}  // namespace
}  // namespace lowprec_torch

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { lowprec_torch::define(module); }
