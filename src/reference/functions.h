// The functions of numbers that operators share. Every input has a defined result: integers
// wrap, dividing one by zero gives zero, and a shift by a negative or too large amount moves every
// bit out. A comparison gives 0 or 1.
#pragma once

#include <cstdint>
#include <span>

#include "base/functions.h"

namespace idaten::reference {

double unary_element(const UnaryFunction& function, double x);
int64_t unary_element(const UnaryFunction& function, int64_t x);
uint64_t unary_element(const UnaryFunction& function, uint64_t x);

double binary_element(BinaryKind kind, double left, double right);
int64_t binary_element(BinaryKind kind, int64_t left, int64_t right);
uint64_t binary_element(BinaryKind kind, uint64_t left, uint64_t right);

// An epilogue's last part, given the activated sum plus the residual.
double clamped(const Epilogue& epilogue, double x);

void softmax(std::span<double> line, bool logarithm = false);

}  // namespace idaten::reference
