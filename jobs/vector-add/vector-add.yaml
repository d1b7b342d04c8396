# The smallest real job: the same sum as an expression and as your own kernel, at two sizes.
#
#   flowrun vector-add.yaml                    runs it, and says on which device each stage ran
#   flowrun vector-add.yaml --set n=5000000    overrides a param
#   flowrun vector-add.yaml --backend eigen    runs it without OpenCL
description: Adds two vectors, by expression and by kernel

params:
  n: 1_444_477
  few: 1000

inputs:
  # Generated inputs have the same bits on every device. Your own data would be `a: a.npy`.
  a: {generate: uniform, shape: [n]}
  b: {generate: uniform, shape: [n]}

stages:
  by_expression: a + b

  by_kernel:
    kernel: add.cl
    args: # by the kernel's own parameter names
      a: a
      b: b
      sum: {out: float32, shape: [n]}
    # Optional. It runs in the kernel's place on a machine without OpenCL.
    equivalent:
      sum: a + b

  few_by_kernel:
    kernel: add.cl
    args:
      a: a[:few] # an argument is any expression
      b: b[:few]
      sum:
        out: float32
        shape: shape(a[:few])
    # 128 does not divide 1000, which plain OpenCL refuses. flowrun launches 1024 work-items and
    # masks the last 24.
    range: {local: [128]}
    equivalent:
      sum: a + b

# Results are written only if every check passes. `expected` is always computed natively, so it
# is a second opinion on the device. A single addition rounds the same everywhere, hence rtol 0.
validate:
  expression: {actual: by_expression, expected: a + b, rtol: 0}
  kernel: {actual: by_kernel, expected: a + b, rtol: 0}
  few:
    actual: few_by_kernel
    expected: a[:few] + b[:few]
    rtol: 0

metrics:
  mean: mean(by_kernel)

outputs:
  sum.npy: by_kernel
