#include "batch/kept_inputs.hpp"

namespace flowrun::batch {

graph::OpenInputs* KeptInputs::open_for(std::size_t entry) {
  const bool is_confirmed = stamps_.size() == inputs_.size();
  if (std::exchange(entry_, entry) != entry || !is_confirmed || first_changed() != nullptr)
    forget();
  return &inputs_;
}

void KeptInputs::confirm() {
  if (const std::string* path = first_changed()) throw formats::changed_during_run(*path);
  for (const auto& [name, input] : inputs_) {
    auto& stamps = stamps_[name];
    if (!stamps.empty()) continue;
    for (const std::string& path : input.files) stamps.push_back(formats::stamp_of(path));
  }
}

void KeptInputs::forget() {
  inputs_.clear();
  stamps_.clear();
  ++generation_;
}

const std::string* KeptInputs::first_changed() const {
  for (const auto& [name, stamps] : stamps_) {
    const std::vector<std::string>& files = inputs_.at(name).files;
    for (std::size_t k = 0; k < files.size(); ++k) {
      if (formats::stamp_of(files[k]) != stamps[k]) return &files[k];
    }
  }
  return nullptr;
}

}  // namespace flowrun::batch
