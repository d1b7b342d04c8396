// The arrays behind one argument, each between two fences of known bits that a stray write breaks.
//
// Arrays are handed out again once nothing else holds them. A broken fence stays broken, so a loop
// can make many passes between two looks and still miss nothing.
#pragma once

#include "backend/context.hpp"

namespace flowrun::kernel {

class FencedArrays {
 public:
  FencedArrays(backend::Context& context, std::string name, ArrayType type)
      : context_(context), name_(std::move(name)), type_(std::move(type)) {}

  /// For one launch; its elements are unspecified.
  backend::DeviceArray take();

  /// Waits for the device, and throws an Error if a fence is broken.
  void inspect();

  /// Gives the fences, which must be whole, another value in every byte.
  void repaint();

  void clear() { arrays_.clear(); }

 private:
  struct Fenced {
    backend::DeviceArray array;
    flowrun_scalar paint = 0;
    bool is_exposed = false;  ///< to a launch since the last look
  };

  [[nodiscard]] std::array<backend::DeviceArray, 2> fences_of(const Fenced& fenced) const;
  void paint(const Fenced& fenced);
  void inspect(Fenced& fenced);

  backend::Context& context_;
  std::string name_;
  ArrayType type_;
  std::vector<Fenced> arrays_;
};

}  // namespace flowrun::kernel
