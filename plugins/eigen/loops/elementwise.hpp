// Makes element-wise loops of scalar functions, for the compiler to vectorise.
#pragma once

#include "loops/level.hpp"

namespace flowrun::eigen::LEVEL {

template <class T, auto Function>
void unary(void* out, const void* a, const void* /*b*/, const void* /*c*/, Count count) {
  const auto* from = static_cast<const T*>(a);
  auto* to = static_cast<decltype(Function(T{}))*>(out);
  INDEPENDENT
  for (Count i = 0; i < count; ++i) to[i] = Function(from[i]);
}

template <class T, auto Function, Form F = Form::arrays>
void binary(void* out, const void* a, const void* b, const void* /*c*/, Count count) {
  const auto* left = static_cast<const T*>(a);
  const auto* right = static_cast<const T*>(b);
  auto* to = static_cast<decltype(Function(T{}, T{}))*>(out);
  const T scalar = F == Form::scalar_a ? *left : *right;
  INDEPENDENT
  for (Count i = 0; i < count; ++i) {
    to[i] =
        Function(F == Form::scalar_a ? scalar : left[i], F == Form::scalar_b ? scalar : right[i]);
  }
}

// Each form costs compile time, so an operation has only those that pay. The interpreter swaps the
// operands of a commutative one, and spreads a scalar over a register where no form takes it.

template <class T, auto Function>
Elementwise arrays_only(Form form) {
  return form == Form::arrays ? binary<T, Function> : nullptr;
}

template <class T, auto Function>
Elementwise arrays_or_scalar_b(Form form) {
  return form == Form::scalar_b ? binary<T, Function, Form::scalar_b>
                                : arrays_only<T, Function>(form);
}

template <class T, auto Function>
Elementwise any_form(Form form) {
  return form == Form::scalar_a ? binary<T, Function, Form::scalar_a>
                                : arrays_or_scalar_b<T, Function>(form);
}

}  // namespace flowrun::eigen::LEVEL
