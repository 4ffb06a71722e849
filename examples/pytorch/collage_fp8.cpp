// A recipe that lowprec_torch does not offer, bound to Python by itself. collage_fp8.py builds it.
#include <pybind11/numpy.h>

#include <lowprec/launch/cpu.hpp>
#include <lowprec_optim/adamw.hpp>
#include <lowprec_optim/fp8_weights.hpp>

namespace {

namespace lp = lowprec;
namespace optim = lowprec::optim;
namespace py = pybind11;

template <class T>
using array = py::array_t<T, py::array::c_style>;

void require(const lp::status& result) {
  if (!result.ok()) throw py::value_error(result.message());
}

// One tensor's weights and moments.
class held {
 public:
  held(const array<float>& weights, uint32_t id, uint64_t seed)
      : head_(static_cast<size_t>(weights.size())),
        state_(optim::state_bytes<recipe>(head_.size())),
        id_(id),
        control_{0, seed} {
    require(optim::initialize(cpu, tensor(), {weights.data(), head_.size()}, seed));
  }

  // The gradients are the bits of bf16 values, which NumPy has no type for.
  void step(const array<int16_t>& gradients, double lr, double beta1, double beta2, double eps,
            double weight_decay) {
    optim::step_control next = control_;
    ++next.step;
    const lp::span typed(reinterpret_cast<const lp::bf16*>(gradients.data()),
                         static_cast<size_t>(gradients.size()));
    require(
        optim::step(cpu, optim::adamw{lr, beta1, beta2, eps, weight_decay}, tensor(typed), next));
    control_ = next;
  }

  // What a scaled product would multiply by: the head under its scales, and none of the tail.
  array<float> head() {
    array<float> values(static_cast<py::ssize_t>(head_.size()));
    require(cpu.run(lp::fuse({head_.size()}, copy{}, lp::reading(tensor().visible_storage()),
                             lp::writing(values.mutable_data()))));
    return values;
  }

  [[nodiscard]] size_t bytes() const { return head_.size() + state_.size(); }

 private:
  using recipe = optim::paper::collage_fp8;
  static constexpr lp::cpu cpu{};

  struct copy {
    template <class Floats>
    LOWPREC_INLINE void operator()(const Floats& from, Floats& to) const {
      to = from;
    }
  };

  optim::tensor<recipe, lp::bf16> tensor(lp::span<const lp::bf16> gradients = {}) {
    return {head_, gradients, state_, id_};
  }

  std::vector<lp::fp8_e4m3> head_;
  std::vector<std::byte> state_;
  uint32_t id_;
  optim::step_control control_;
};

}  // namespace

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  py::class_<held>(module, "Held")
      .def(py::init<const array<float>&, uint32_t, uint64_t>())
      .def("step", &held::step)
      .def("head", &held::head)
      .def_property_readonly("bytes", &held::bytes);
}
