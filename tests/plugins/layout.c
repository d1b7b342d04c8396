/* The offsets, sizes and numbers of ABI version 1 on 64-bit Linux. Lines may only be added. */
#include <flowrun/pinned.h>
#include <flowrun/source.h>

#define AT(field, offset) _Static_assert(offsetof(STRUCT, field) == (offset), #field " has moved");
#define GROWS_FROM(bytes) _Static_assert(sizeof(STRUCT) >= (bytes), "a struct has shrunk");
#define STAYS(bytes) _Static_assert(sizeof(STRUCT) == (bytes), "an array's element has changed");
#define IS(name, number) _Static_assert(FLOWRUN_##name == (number), #name " has changed");

/* clang-format off */
#define STRUCT flowrun_text
AT(self, 0) AT(write, 8) STAYS(16)
#undef STRUCT
#define STRUCT flowrun_pinned_extension
AT(size, 0) AT(reserved, 4) AT(allocate, 8) AT(free, 16) GROWS_FROM(24)
#undef STRUCT
#define STRUCT flowrun_instruction
AT(opcode, 0) AT(flags, 2) AT(dtype, 4) AT(a, 8) AT(b, 12) AT(c, 16) AT(reserved, 20)
AT(immediate, 24) STAYS(32)
#undef STRUCT
#define STRUCT flowrun_access
AT(slot, 0) AT(reserved, 4) AT(span, 8) AT(strides, 16) STAYS(144)
#undef STRUCT
#define STRUCT flowrun_program
AT(size, 0) AT(rank, 4) AT(extents, 8) AT(instructions, 16) AT(accesses, 24)
AT(instruction_count, 32) AT(access_count, 36) GROWS_FROM(40)
#undef STRUCT
#define STRUCT flowrun_slot
AT(dtype, 0) AT(alignment, 4) STAYS(8)
#undef STRUCT
#define STRUCT flowrun_primitive
AT(size, 0) AT(slot_count, 4) AT(name, 8) AT(detail, 16) AT(slots, 24) AT(param_count, 32)
GROWS_FROM(40)
#undef STRUCT
#define STRUCT flowrun_store
AT(value, 0) AT(slot, 4) STAYS(8)
#undef STRUCT
#define STRUCT flowrun_map
AT(size, 0) AT(store_count, 4) AT(stores, 8) AT(program, 16) GROWS_FROM(24)
#undef STRUCT
#define STRUCT flowrun_accumulator
AT(combine, 0) AT(value, 4) AT(mask, 8) AT(slot, 12) AT(second_slot, 16) STAYS(20)
#undef STRUCT
#define STRUCT flowrun_reduce
AT(size, 0) AT(reduced_axes, 4) AT(program, 8) AT(accumulators, 16) AT(accumulator_count, 24)
GROWS_FROM(32)
#undef STRUCT
#define STRUCT flowrun_scan
AT(size, 0) AT(axis, 4) AT(program, 8) AT(combine, 16) AT(flags, 20) AT(value, 24) AT(slot, 28)
GROWS_FROM(32)
#undef STRUCT
#define STRUCT flowrun_scatter
AT(size, 0) AT(combine, 4) AT(program, 8) AT(length, 16) AT(key, 24) AT(value, 28) AT(slot, 32)
GROWS_FROM(40)
#undef STRUCT
#define STRUCT flowrun_window
AT(taps, 0) AT(first, 8) AT(weights, 16) AT(border, 24) AT(reserved, 28) STAYS(32)
#undef STRUCT
#define STRUCT flowrun_stencil
AT(size, 0) AT(filter, 4) AT(source, 8) AT(result, 16) AT(windows, 24) AT(box, 32) AT(outside, 40)
AT(order, 48) AT(source_value, 56) AT(box_slot, 60) AT(store, 64) GROWS_FROM(72)
#undef STRUCT
#define STRUCT flowrun_sort
AT(size, 0) AT(positions, 4) AT(outer, 8) AT(length, 16) AT(inner, 24) AT(input_slot, 32)
AT(output_slot, 36) GROWS_FROM(40)
#undef STRUCT
#define STRUCT flowrun_matmul
AT(size, 0) AT(left_slot, 4) AT(right_slot, 8) AT(output_slot, 12) AT(batch, 16) AT(rows, 24)
AT(depth, 32) AT(columns, 40) AT(left_batch_stride, 48) AT(right_batch_stride, 56) GROWS_FROM(64)
#undef STRUCT
#define STRUCT flowrun_property
AT(name, 0) AT(value, 8) STAYS(16)
#undef STRUCT
#define STRUCT flowrun_device
AT(size, 0) AT(mode, 4) AT(name, 8) AT(driver, 16) AT(memory_bytes, 24) AT(largest_allocation, 32)
AT(shares_host_memory, 40) AT(property_count, 44) AT(properties, 48) GROWS_FROM(56)
#undef STRUCT
#define STRUCT flowrun_device_list
AT(self, 0) AT(add, 8) STAYS(16)
#undef STRUCT
#define STRUCT flowrun_settings
AT(size, 0) AT(threads, 4) AT(cache_folder, 8) GROWS_FROM(16)
#undef STRUCT
#define STRUCT flowrun_binding
AT(buffer, 0) AT(offset, 8) STAYS(16)
#undef STRUCT
#define STRUCT flowrun_launch
AT(size, 0) AT(reserved, 4) AT(tag, 8) AT(bindings, 16) AT(params, 24) AT(seconds, 32)
AT(detail, 40) GROWS_FROM(48)
#undef STRUCT
#define STRUCT flowrun_trap
AT(size, 0) AT(instruction, 4) AT(tag, 8) AT(position, 16) GROWS_FROM(24)
#undef STRUCT
#define STRUCT flowrun_plugin
AT(size, 0) AT(abi_version, 4) AT(name, 8) AT(version, 16) AT(list_devices, 24) AT(open, 32)
AT(close, 40) AT(supports, 48) AT(prepare, 56) AT(release, 64) AT(launch, 72) AT(finish, 80)
AT(allocate, 88) AT(free, 96) AT(upload, 104) AT(download, 112) AT(copy, 120) AT(fill, 128)
AT(extension, 136) GROWS_FROM(144)
#undef STRUCT
#define STRUCT flowrun_source
AT(size, 0) AT(line, 4) AT(file, 8) AT(language, 16) AT(text, 24) AT(entry, 32) AT(options, 40)
AT(defines, 48) AT(define_count, 56) AT(sanitize, 60) GROWS_FROM(64)
#undef STRUCT
#define STRUCT flowrun_parameter
AT(name, 0) AT(type_name, 8) AT(kind, 16) AT(dtype, 20) AT(lanes, 24) AT(width, 28) AT(is_const, 32)
AT(only_read, 36) AT(most_bytes, 40) STAYS(48)
#undef STRUCT
#define STRUCT flowrun_kernel
AT(size, 0) AT(parameter_count, 4) AT(parameters, 8) AT(entry, 16) AT(group_use, 24)
AT(largest_group, 32) AT(largest_sizes, 40) AT(required_sizes, 64) AT(good_group, 88)
AT(group_multiple, 96) AT(enough_groups, 104) AT(local_bytes, 112) AT(array_alignment, 120)
AT(checker, 128) GROWS_FROM(136)
#undef STRUCT
#define STRUCT flowrun_range
AT(size, 0) AT(rank, 4) AT(global, 8) AT(launched, 32) AT(local, 56) AT(offset, 80) GROWS_FROM(104)
#undef STRUCT
#define STRUCT flowrun_argument
AT(value, 0) AT(bytes, 8) STAYS(16)
#undef STRUCT
#define STRUCT flowrun_finding
AT(size, 0) AT(parameter, 4) AT(fault, 8) AT(file, 16) AT(line, 24) AT(other_line, 28) AT(byte, 32)
AT(work_item, 40) AT(other_work_item, 48) AT(remark, 56) GROWS_FROM(64)
#undef STRUCT
#define STRUCT flowrun_finding_list
AT(self, 0) AT(add, 8) STAYS(16)
#undef STRUCT
#define STRUCT flowrun_source_launch
AT(size, 0) AT(reserved, 4) AT(range, 8) AT(arguments, 16) AT(findings, 24) GROWS_FROM(32)
#undef STRUCT
#define STRUCT flowrun_source_extension
AT(size, 0) AT(language_count, 4) AT(languages, 8) AT(describe, 16) AT(specialize, 24)
GROWS_FROM(32)
#undef STRUCT

IS(MAX_RANK, 16) IS(NONE, 0xFFFFFFFF)
IS(OK, 0) IS(REFUSED, 1) IS(INVALID, 2) IS(OUT_OF_MEMORY, 3) IS(FAILED, 4)
IS(BOOL, 0) IS(INT8, 1) IS(INT16, 2) IS(INT32, 3) IS(INT64, 4) IS(UINT8, 5) IS(UINT16, 6)
IS(UINT32, 7) IS(UINT64, 8) IS(FLOAT32, 9) IS(FLOAT64, 10)
IS(OP_CONST, 0) IS(OP_PARAM, 1) IS(OP_INDEX, 2) IS(OP_LOAD, 3) IS(OP_GATHER, 4) IS(OP_RANDOM, 5)
IS(OP_FILTERED, 6) IS(OP_CAST, 10) IS(OP_BITCAST, 11) IS(OP_SELECT, 12) IS(OP_CHECK, 13)
IS(OP_COMMIT, 14) IS(OP_ADD, 20) IS(OP_SUB, 21) IS(OP_MUL, 22) IS(OP_DIV, 23) IS(OP_FLOORDIV, 24)
IS(OP_MOD, 25) IS(OP_POW, 26) IS(OP_NEG, 27) IS(OP_ABS, 28) IS(OP_MIN, 29) IS(OP_MAX, 30)
IS(OP_MULHI, 31) IS(OP_AND, 40) IS(OP_OR, 41) IS(OP_XOR, 42) IS(OP_NOT, 43) IS(OP_SHL, 44)
IS(OP_SHR, 45) IS(OP_LT, 50) IS(OP_LE, 51) IS(OP_EQ, 52) IS(OP_NE, 53) IS(OP_SQRT, 60)
IS(OP_CBRT, 61) IS(OP_EXP, 62) IS(OP_EXP2, 63) IS(OP_EXPM1, 64) IS(OP_LOG, 65) IS(OP_LOG2, 66)
IS(OP_LOG10, 67) IS(OP_LOG1P, 68) IS(OP_SIN, 69) IS(OP_COS, 70) IS(OP_TAN, 71) IS(OP_ASIN, 72)
IS(OP_ACOS, 73) IS(OP_ATAN, 74) IS(OP_ATAN2, 75) IS(OP_SINH, 76) IS(OP_COSH, 77) IS(OP_TANH, 78)
IS(OP_HYPOT, 79) IS(OP_ERF, 80) IS(OP_FLOOR, 81) IS(OP_CEIL, 82) IS(OP_TRUNC, 83) IS(OP_RINT, 84)
IS(CHECKED, 1)
IS(SUM, 0) IS(PROD, 1) IS(MIN, 2) IS(MAX, 3) IS(ARGMIN, 4) IS(ARGMAX, 5) IS(MOMENTS, 6)
IS(BORDER_REFLECT, 0) IS(BORDER_CONSTANT, 1) IS(BORDER_NEAREST, 2) IS(BORDER_MIRROR, 3)
IS(BORDER_WRAP, 4)
IS(FILTER_SEPARABLE, 0) IS(FILTER_WEIGHTED, 1) IS(FILTER_MIN, 2) IS(FILTER_MAX, 3)
IS(FILTER_RANK, 4)
IS(MODE_NATIVE, 0) IS(MODE_CPU, 1) IS(MODE_GPU, 2) IS(MODE_ACCELERATOR, 3)
IS(PARAMETER_VALUE, 0) IS(PARAMETER_ARRAY, 1) IS(PARAMETER_LOCAL, 2)
    /* clang-format on */
