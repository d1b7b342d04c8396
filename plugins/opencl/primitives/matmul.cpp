// matmul, through CLBlast.
#include <mutex>

#include "primitives/builtins.hpp"
#include "primitives/clblast.hpp"

namespace flowrun::opencl {
namespace {

struct Matrix {
  cl_mem memory;
  std::int64_t offset = 0;
};

class Matmul : public Prepared {
 public:
  Matmul(Context& context, const flowrun_matmul& matmul, flowrun_dtype dtype)
      : matmul_(matmul), dtype_(dtype) {
    // CLBlast compiles at its first call, which would otherwise count as running.
    const Buffer operand = table_of(context, std::vector<double>(1));
    const Buffer product = table_of(context, std::vector<double>(1));
    multiply(context, {.batch = 1, .rows = 1, .depth = 1, .columns = 1}, {operand.memory.get()},
             {operand.memory.get()}, {product.memory.get()});
  }

  void launch(Context& context, const flowrun_launch& launch) override {
    const auto matrix = [&](std::uint32_t slot) {
      return Matrix{memory_of(launch.bindings[slot]), launch.bindings[slot].offset};
    };
    // CLBlast adds 0 times what the output held, and a stale NaN would survive that.
    const Matrix output = matrix(matmul_.output_slot);
    const std::int64_t bytes = bytes_of(dtype_);
    OwnedEvent start =
        context.fill(output.memory, output.offset * bytes,
                     matmul_.batch * matmul_.rows * matmul_.columns * bytes, 0, bytes);
    OwnedEvent end =
        multiply(context, matmul_, matrix(matmul_.left_slot), matrix(matmul_.right_slot), output);
    context.add_time(std::move(end), launch.seconds, std::move(start));
  }

 private:
  // Gives the event of the last of CLBlast's kernels.
  OwnedEvent multiply(Context& context, const flowrun_matmul& shape, Matrix left, Matrix right,
                      Matrix output) const {
    cl_command_queue queue = context.queue();
    cl_event event = nullptr;
    const auto call = [&](auto gemm) {
      return gemm(ClBlast::row_major, ClBlast::untransposed, ClBlast::untransposed, shape.rows,
                  shape.columns, shape.depth, 1, left.memory, left.offset, shape.depth,
                  shape.left_batch_stride, right.memory, right.offset, shape.columns,
                  shape.right_batch_stride, 0, output.memory, output.offset, shape.columns,
                  shape.rows * shape.columns, shape.batch, &queue, &event);
    };
    // Its caches do not expect two threads to fill one entry.
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    const ClBlast& library = ClBlast::loaded();
    check(dtype_ == FLOWRUN_FLOAT32 ? call(library.gemm_float) : call(library.gemm_double),
          "multiply matrices with CLBlast");
    return OwnedEvent(event);
  }

  flowrun_matmul matmul_;
  flowrun_dtype dtype_;
};

}  // namespace

std::unique_ptr<Prepared> prepare(const Setting& setting, const flowrun_matmul& matmul) {
  return std::make_unique<Matmul>(setting.context, matmul, setting.slots[matmul.output_slot].dtype);
}

}  // namespace flowrun::opencl
