// The Python module. The Python side has checked shapes, types and devices; lowprec checks lengths.
#include <pybind11/functional.h>
#include <pybind11/stl.h>

#include "batch.hpp"
#include "matrix_binding.hpp"

namespace lowprec_torch {
namespace {

// Weights, state arrays, id and offset.
using slot = std::tuple<Tensor, std::vector<Tensor>, uint32_t, uint64_t>;

using named_values = std::map<std::string, double>;

// By optimizer, recipe and the weights' dtype.
using kernel_table = std::map<std::tuple<std::string, std::string, std::string>, kernels>;

optim::any_tensor tensor_in(const kernels& kind, const slot& one) {
  const auto& [weights, state, id, offset] = one;
  optim::any_tensor result = tensor_of(kind, weights, id, offset);
  TORCH_CHECK_VALUE(state.size() <= optim::max_state_arrays, "too many state arrays");
  for (size_t at = 0; at < state.size(); ++at)
    result.state.arrays[at] = items<std::byte>(state[at]);
  return result;
}

optim::hyperparameters as_list(const named_values& values) {
  optim::hyperparameters list;
  for (const auto& [name, value] : values) list.push_back({name, value});
  return list;
}

// Formats of 8 bits and fewer are held as bytes. Every packed word is a finite bf16, and so can go
// through collectives, which take no 16-bit integers.
std::string dtype_of(const std::string& type) {
  static const std::map<std::string, std::string> names{{"float", "float32"},
                                                        {"bf16", "bfloat16"},
                                                        {"fp16", "float16"},
                                                        {"int16", "int16"},
                                                        {"uint16", "bfloat16"}};
  return names.count(type) > 0 ? names.at(type) : "uint8";
}

template <family... Families>
std::map<std::string, device_kernels> devices_with() {
  std::map<std::string, device_kernels> devices;
  (add_cpu<Families>(devices["cpu"]), ...);
#ifdef LOWPREC_TORCH_CUDA
  (add_cuda<Families>(devices["cuda"]), ...);
#endif
  return devices;
}

std::map<std::string, kernel_table> tables() {
  static const auto devices =
      devices_with<family::masters, family::pairs, family::stochastic, family::packed>();
  std::map<std::string, kernel_table> all;
  for (const auto& [name, device] : devices) {
    for (const auto& optimizer : device.optimizers.optimizers) {
      const optim::state_description& state = optimizer->about.state;
      all[name][{state.algorithm, state.recipe, dtype_of(state.weight_type)}] = {&device,
                                                                                 optimizer.get()};
    }
  }
  return all;
}

// Each array's key in a parameter's state, its dtype, and its elements to an item.
py::list layout_of(const kernels& self) {
  py::list layout;
  for (const optim::state_array& array : self.optimizer->about.state.arrays)
    layout.append(py::make_tuple(array.name, dtype_of(array.type), array.elements_per_item));
  return layout;
}

py::dict entries_of(const kernels& self) {
  const char* const kinds[] = {"signed_value", "square", "like_weights"};
  py::dict entries;
  for (const optim::state_entry& entry : self.optimizer->about.entries)
    entries[entry.name] = kinds[static_cast<int>(entry.kind)];
  return entries;
}

py::list hyperparameter_names(const kernels& self) {
  py::list names;
  for (const optim::hyperparameter& one : self.optimizer->about.defaults) names.append(one.name);
  return names;
}

void step(batch& self, const named_values& values, uint64_t seed, bool maximize,
          const maybe_tensor& rate, double rate_slack, const maybe_tensor& scale,
          const maybe_tensor& found_inf, const Tensor& statistics, double max_norm,
          const Tensor& report, const maybe_tensor& metrics, const between_passes& between) {
  self.step(as_list(values),
            {seed, maximize, pointer<double>(rate), rate_slack, pointer<float>(scale),
             pointer<float>(found_inf), pointer<lp::gradient_statistics>(statistics), max_norm,
             *pointer<double[2]>(report)},
            metrics, between);
}

void check_overlaps(const std::vector<const batch*>& batches) {
  lp::overlap_check check;
  for (const batch* one : batches) one->add_arrays_to(check);
  require(check.result());
}

void resynchronize(const kernels& self, const slot& one) {
  const device_of where(std::get<0>(one));
  require(self.optimizer->resynchronize(self.device->launcher(where), tensor_in(self, one)));
}

template <class T>
optim::fp32_entries<T> entries_in(const std::vector<Tensor>& arrays) {
  optim::fp32_entries<T> entries;
  for (size_t at = 1; at < arrays.size(); ++at) entries.arrays.push_back(items<T>(arrays[at]));
  return entries;
}

// `arrays` are the fp32 weights, and then each entry.
void transfer(const kernels& self, const slot& one, const std::vector<Tensor>& arrays,
              std::optional<uint64_t> import_seed) {
  const device_of where(arrays.at(0));
  const optim::any_launcher on = self.device->launcher(where);
  const optim::any_tensor held = tensor_in(self, one);
  const lp::span<float> weights = items<float>(arrays[0]);
  require(import_seed ? self.optimizer->import_state(on, held, weights,
                                                     entries_in<const float>(arrays), *import_seed)
                      : self.optimizer->export_state(on, held, weights, entries_in<float>(arrays)));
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
      .def_property_readonly("layout", layout_of)
      .def_property_readonly("entries", entries_of)
      .def_property_readonly("hyperparameters", hyperparameter_names)
      .def_property_readonly(
          "is_stochastic", [](const kernels& self) { return self.optimizer->about.is_stochastic; })
      .def("check",
           [](const kernels& self, const named_values& values) {
             require(self.optimizer->check(as_list(values)));
           })
      .def("resynchronize", resynchronize, without_the_lock)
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
  define_matrices(module);
  module.def("kernels", tables);
  module.def("read_descent", read_descent);
  module.attr("STATE_VERSION") = optim::state_version;
  module.attr("STATISTICS_WORDS") = sizeof(lp::gradient_statistics) / 8;
  module.attr("METRICS_WORDS") = sizeof(lp::descent_metrics) / 8;
}

}  // namespace
}  // namespace lowprec_torch

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) { lowprec_torch::define(module); }
