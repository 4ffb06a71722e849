/// \file
/// What a tensor's state is, so that a checkpoint can say it and a later run can check it.
#pragma once

#include <algorithm>
#include <lowprec_optim/layout.hpp>
#include <map>

namespace lowprec::optim {

/// One array of a tensor's state.
struct state_array {
  std::string name;  ///< Such as "master", "first" or "second_root_scales".
  std::string type;  ///< Of an element, such as "bf16"; empty for a user's type.
  size_t item_bytes = 0;
  int elements_per_item = 1;  ///< 2 for packed fp4, 32 for block scales.
  size_t bytes = 0;           ///< Without padding.
  size_t offset = 0;          ///< Of its first byte, in a buffer that holds all the arrays.
};

/// From describe_state(). Save its fields() beside the state.
struct state_description {
  /// Text by name, as a safetensors file keeps its metadata.
  using field_map = std::map<std::string, std::string>;

  std::string algorithm;    ///< The optimizer's name.
  std::string recipe;       ///< Its name, or "custom".
  std::string weight_type;  ///< Of the weights that the model reads.
  uint64_t length = 0;
  int layout_version = state_version;        ///< Of the arrays' contents.
  int noise_version = optim::noise_version;  ///< Of the mapping from elements to noise.
  std::vector<state_array> arrays = {};
  size_t bytes = 0;  ///< Of a buffer that holds them all.

  /// All that a checkpoint needs of it.
  [[nodiscard]] field_map fields() const {
    std::string list;
    for (const state_array& array : arrays)
      list += (list.empty() ? "" : " ") + array.name + ":" + array.type;
    return {{"algorithm", algorithm},
            {"recipe", recipe},
            {"weight_type", weight_type},
            {"length", std::to_string(length)},
            {"layout_version", std::to_string(layout_version)},
            {"noise_version", std::to_string(noise_version)},
            {"arrays", list}};
  }

  /// Names the first of the saved fields() that differs from this one's. It ignores other keys.
  status check(const field_map& saved) const {
    const field_map ours = fields();
    for (const std::string key : {"algorithm", "recipe", "weight_type", "length", "layout_version",
                                  "noise_version", "arrays"}) {
      const auto theirs = saved.find(key);
      if (theirs == saved.end()) return detail::refusal("the saved state names no " + key);
      if (theirs->second != ours.at(key)) return differs(key, theirs->second, ours.at(key));
    }
    return {};
  }

  /// The same for a description that is at hand.
  status check(const state_description& saved) const { return check(saved.fields()); }

  /// Whether the state that this describes can be used as a recipe with these arrays, for
  /// `elements` weights.
  [[gnu::noinline]] status check_use(const array_descriptions& ours, uint64_t elements) const {
    if (weight_type != ours.arrays[0].type)
      return differs("weight_type", weight_type, ours.arrays[0].type);
    if (length != elements)
      return differs("length", std::to_string(length), std::to_string(elements));
    if (layout_version != state_version || noise_version != optim::noise_version)
      return status("the state has another layout_version or noise_version");
    const auto is_alike = [](const state_array& theirs, const array_description& array) {
      return theirs.type == array.type && theirs.elements_per_item == array.elements_per_item;
    };
    if (ours.count <= ours.capacity && std::equal(arrays.begin(), arrays.end(), ours.arrays + 1,
                                                  ours.arrays + ours.count, is_alike))
      return {};
    return detail::refusal("the state has the arrays of " + algorithm + " under recipe " + recipe +
                           ", and not those of this tensor's recipe");
  }

  static status differs(const std::string& key, const std::string& theirs,
                        const std::string& ours) {
    return detail::refusal("the state has " + key + " '" + theirs + "', not '" + ours + "'");
  }
};

namespace detail {

template <class Optimizer>
constexpr const char* entry_name(int position) {
  if constexpr (declares_state<Optimizer>) {
    return declared<Optimizer>::at(position).name;
  } else {
    return position == 0 ? "first" : "second";
  }
}

/// Lists a recipe's arrays in order.
struct array_lister {
  uint64_t elements;
  std::vector<state_array> arrays = {};
  size_t bytes = 0;

  void add(std::string name, const array_description& array) {
    const array_shape shape{array.item_bytes, static_cast<size_t>(array.elements_per_item)};
    if (std::any_of(arrays.begin(), arrays.end(), [&](auto& other) { return other.name == name; }))
      name += "_" + std::to_string(arrays.size());
    arrays.push_back({name, array.type, array.item_bytes, array.elements_per_item,
                      shape.bytes(elements), bytes});
    bytes += shape.padded_bytes(elements);
  }

  /// All but the model's own.
  [[gnu::noinline]] void add_weights(const array_descriptions& list) {
    for (int at = 1; at < list.count; ++at)
      add(*list.arrays[at].name != 0 ? list.arrays[at].name : "tail", list.arrays[at]);
  }

  /// A storage of moments calls its halves "first" and "second"; these become the entries' names.
  /// `square` is null for any other.
  [[gnu::noinline]] void add_part(const array_descriptions& list, const char* entry,
                                  const char* square) {
    for (const array_description& array : span(list.arrays, static_cast<size_t>(list.count))) {
      std::string name = array.part;
      if (square != nullptr && name.rfind("second", 0) == 0) {
        name.replace(0, 6, square);
      } else if (name != "moments") {
        name = entry + (name.empty() || name == "first" ? "" : "_" + name);
      }
      const std::string own = array.name;
      if (!own.empty() && own != "values") name += "_" + own;
      add(name, array);
    }
  }

  [[gnu::noinline]] state_description finish(const char* algorithm, const std::string& recipe,
                                             const char* weight_type) const {
    return {algorithm, recipe, weight_type, elements, state_version, noise_version, arrays, bytes};
  }
};

/// By pattern, since a recipe that cannot take the weights' type must not be instantiated.
template <class Optimizer, class Held, class Weights, class State>
constexpr bool becomes(recipe_tag<recipe<Weights, State>> /*named*/) {
  if constexpr (std::is_same_v<Weights, decltype(Held::weights)>) {
    return std::is_same_v<recipe_for<Optimizer, recipe<Weights, State>>, Held>;
  } else {
    return false;
  }
}

template <class Optimizer, class Recipe>
const char* recipe_name() {
  const char* itself = nullptr;
  const char* alike = "custom";
  visit_recipes<typename Recipe::weight_type>([&](const char* name, auto tag) {
    if (std::is_same_v<typename decltype(tag)::type, Recipe>) itself = name;
    if (detail::becomes<Optimizer, recipe_for<Optimizer, Recipe>>(tag)) alike = name;
  });
  return itself != nullptr ? itself : alike;
}

}  // namespace detail

/// The state that `Optimizer` keeps for `elements` weights under `Recipe`. A named recipe knows its
/// name; give one for your own.
template <class Optimizer, class Recipe>
state_description describe_state(
    uint64_t elements, const std::string& name = detail::recipe_name<Optimizer, Recipe>()) {
  using held = recipe_for<Optimizer, Recipe>;
  detail::array_lister list{elements};
  list.add_weights(describe_arrays<decltype(held::weights)>());
  detail::as_parts(decltype(held::state){}).each([&](auto part) {
    list.add_part(describe_arrays<decltype(part.storage)>(),
                  detail::entry_name<Optimizer>(part.entry),
                  part.is_pair ? detail::entry_name<Optimizer>(part.square) : nullptr);
  });
  return list.finish(detail::name_of<Optimizer>(), name, type_name<typename held::weight_type>);
}

}  // namespace lowprec::optim
