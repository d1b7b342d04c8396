/* The flowrun backend ABI, version 1.
 *
 * A backend is a shared library named libflowrun-NAME.so that exports flowrun_get_plugin.
 *
 * Growth     A new meaning takes a new primitive name, opcode, kind, flag or extension, and never a
 *            further field, which a backend would skip in silence. Numbers and names are never
 *            reused. Refuse any that you do not know: the engine then tries simpler primitives.
 * Ownership  Every pointer is borrowed for the call that carries it, unless its field says
 *            otherwise. No exception and no allocator crosses this boundary.
 * Threads    One thread at a time uses a context. Several contexts, also of one device, may be in
 *            use at once. Buffers and prepared primitives belong to the context that made them.
 */
#ifndef FLOWRUN_PLUGIN_H
#define FLOWRUN_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FLOWRUN_ABI_VERSION 1
#define FLOWRUN_MAX_RANK 16
#define FLOWRUN_NONE UINT32_MAX /* an absent operand, value or slot */

/* ---- Outcomes ---------------------------------------------------------------------------- */

typedef uint32_t flowrun_status;
enum {
  FLOWRUN_OK = 0,
  FLOWRUN_REFUSED = 1,       /* not on this backend or device; the engine may try the next one */
  FLOWRUN_INVALID = 2,       /* the user's mistake, such as a compile error; never falls back */
  FLOWRUN_OUT_OF_MEMORY = 3, /* the engine may plan again with less */
  FLOWRUN_FAILED = 4         /* the driver or the device broke */
};

/* Takes the reason for any status but FLOWRUN_OK. With FLOWRUN_OK, the text is a warning. */
typedef struct flowrun_text {
  void* self;
  void (*write)(void* self, const char* utf8);
} flowrun_text;

/* ---- Scalar programs --------------------------------------------------------------------- */

typedef uint32_t flowrun_dtype;
enum {
  FLOWRUN_BOOL = 0, /* one byte, 0 or 1 */
  FLOWRUN_INT8 = 1,
  FLOWRUN_INT16 = 2,
  FLOWRUN_INT32 = 3,
  FLOWRUN_INT64 = 4,
  FLOWRUN_UINT8 = 5,
  FLOWRUN_UINT16 = 6,
  FLOWRUN_UINT32 = 7,
  FLOWRUN_UINT64 = 8,
  FLOWRUN_FLOAT32 = 9,
  FLOWRUN_FLOAT64 = 10
};

/* A value of a known dtype: its bytes as they lie in an array, then zeros. */
typedef uint64_t flowrun_scalar;

/* a, b and c are earlier instructions, and have the instruction's own dtype unless noted.
 *
 * Floats follow IEEE 754 with denormals. Nothing is contracted or reassociated; + - * / and SQRT
 * round correctly, and the other functions are within 4 ulp (POW and ERF: 16).
 *
 * Integers wrap. An instruction with FLOWRUN_CHECKED gives the same value, and poisons it in the
 * cases marked "!". Poison is the number of the instruction where it arose. A result inherits the
 * lowest poison of its operands, except that SELECT ignores the operand it does not choose. A
 * launch traps where a poisoned value reaches COMMIT or the primitive (a store, an accumulator, a
 * key). What a trapped launch writes into its outputs is unspecified. */
typedef uint16_t flowrun_opcode;
enum {
  FLOWRUN_OP_CONST = 0,    /* `immediate` */
  FLOWRUN_OP_PARAM = 1,    /* the launch's params[immediate] */
  FLOWRUN_OP_INDEX = 2,    /* the address of accesses[immediate], as int32 or int64; it fits */
  FLOWRUN_OP_LOAD = 3,     /* the element at accesses[immediate] */
  FLOWRUN_OP_GATHER = 4,   /* the element `a` (int32 or int64) further on; 0 <= a < span, always */
  FLOWRUN_OP_RANDOM = 5,   /* see below */
  FLOWRUN_OP_FILTERED = 6, /* in a stencil's `result` program: the filtered value here */
  FLOWRUN_OP_GIVEN = 7,    /* in `rowwise` and `iterate`: their value number `immediate` */

  /* a has any dtype. To bool: a != 0. Integer to integer: wraps (! if that changes the value).
   * Float to integer: truncates (! if that does not fit; the value is then the float clamped to
   * int64, with NaN as 0, and wrapped). To float: rounds to nearest. */
  FLOWRUN_OP_CAST = 10,
  FLOWRUN_OP_BITCAST = 11, /* a has another dtype of the same width; neither is bool */
  FLOWRUN_OP_SELECT = 12,  /* a (bool) ? b : c */
  FLOWRUN_OP_CHECK = 13,   /* a (! if the bool b is false) */
  FLOWRUN_OP_COMMIT = 14,  /* a; traps if it is poisoned, whatever becomes of it */

  /* Not for bool. */
  FLOWRUN_OP_ADD = 20,      /* ! overflow */
  FLOWRUN_OP_SUB = 21,      /* ! overflow */
  FLOWRUN_OP_MUL = 22,      /* ! overflow */
  FLOWRUN_OP_DIV = 23,      /* floats only */
  FLOWRUN_OP_FLOORDIV = 24, /* as NumPy; integers: x // 0 is 0 (!), lowest // -1 is lowest (!) */
  FLOWRUN_OP_MOD = 25,      /* as NumPy, with the sign of b; integers: x % 0 is 0 (!) */
  FLOWRUN_OP_POW = 26,      /* floats: C's pow; integers: ! overflow, and b < 0 gives 0 (!) */
  FLOWRUN_OP_NEG = 27,      /* ! overflow, which for unsigned types is any a but 0 */
  FLOWRUN_OP_ABS = 28,      /* ! overflow */
  FLOWRUN_OP_MIN = 29,      /* NaN if either is */
  FLOWRUN_OP_MAX = 30,      /* NaN if either is */
  FLOWRUN_OP_MULHI = 31,    /* uint32 and uint64: the upper half of the full product */

  /* Integers; the first four also bool. */
  FLOWRUN_OP_AND = 40,
  FLOWRUN_OP_OR = 41,
  FLOWRUN_OP_XOR = 42,
  FLOWRUN_OP_NOT = 43,
  FLOWRUN_OP_SHL = 44, /* drops high bits; 0 where b is negative or not below the width */
  FLOWRUN_OP_SHR = 45, /* arithmetic if signed; such a b leaves only the sign: 0 or -1 */

  /* The result is bool; a and b share any dtype. Only NE is true of NaN. */
  FLOWRUN_OP_LT = 50,
  FLOWRUN_OP_LE = 51,
  FLOWRUN_OP_EQ = 52,
  FLOWRUN_OP_NE = 53,

  /* Floats, as in C's <math.h>. */
  FLOWRUN_OP_SQRT = 60,
  FLOWRUN_OP_CBRT = 61,
  FLOWRUN_OP_EXP = 62,
  FLOWRUN_OP_EXP2 = 63,
  FLOWRUN_OP_EXPM1 = 64,
  FLOWRUN_OP_LOG = 65,
  FLOWRUN_OP_LOG2 = 66,
  FLOWRUN_OP_LOG10 = 67,
  FLOWRUN_OP_LOG1P = 68,
  FLOWRUN_OP_SIN = 69,
  FLOWRUN_OP_COS = 70,
  FLOWRUN_OP_TAN = 71,
  FLOWRUN_OP_ASIN = 72,
  FLOWRUN_OP_ACOS = 73,
  FLOWRUN_OP_ATAN = 74,
  FLOWRUN_OP_ATAN2 = 75,
  FLOWRUN_OP_SINH = 76,
  FLOWRUN_OP_COSH = 77,
  FLOWRUN_OP_TANH = 78,
  FLOWRUN_OP_HYPOT = 79,
  FLOWRUN_OP_ERF = 80,
  FLOWRUN_OP_FLOOR = 81,
  FLOWRUN_OP_CEIL = 82,
  FLOWRUN_OP_TRUNC = 83,
  FLOWRUN_OP_RINT = 84
};
/* RANDOM gives uint32 or uint64 bits from Philox4x32-10. a (uint64) is the key, low word first, and
 * b (uint32) the stream; both are CONST or PARAM. With p the address of accesses[immediate], block
 * n has the counter (low word of n, high word of n, b, 0). A uint32 is word p % 4 of block p / 4.
 * A uint64 is words 2 * (p % 2) (low) and the next (high) of block p / 2. */

enum { FLOWRUN_CHECKED = 1 };

typedef struct flowrun_instruction {
  flowrun_opcode opcode;
  uint16_t flags;
  flowrun_dtype dtype; /* of the result */
  uint32_t a, b, c;    /* FLOWRUN_NONE where unused */
  uint32_t reserved;   /* zero */
  uint64_t immediate;
} flowrun_instruction;

/* At index i, the address is bindings[slot].offset + the sum of strides[d] * i[d], in elements. */
typedef struct flowrun_access {
  uint32_t slot;
  uint32_t reserved;                 /* zero */
  int64_t span;                      /* see GATHER; otherwise 1 */
  int64_t strides[FLOWRUN_MAX_RANK]; /* may be zero or negative */
} flowrun_access;

/* Instructions that are evaluated at each index of a space. An index's position is its number in
 * row-major order. The rank is at least 1, and so is every extent. */
typedef struct flowrun_program {
  uint32_t size;
  uint32_t rank;
  const int64_t* extents;
  const flowrun_instruction* instructions;
  const flowrun_access* accesses;
  uint32_t instruction_count;
  uint32_t access_count;
} flowrun_program;

/* ---- Primitives -------------------------------------------------------------------------- */

/* One array argument, which each launch binds. Outputs are dense and row-major from the bound
 * offset, have every element written, and overlap nothing else that is bound. */
typedef struct flowrun_slot {
  flowrun_dtype dtype;
  uint32_t alignment; /* a power of two that divides the bound offset, in elements */
} flowrun_slot;

typedef struct flowrun_primitive {
  uint32_t size;
  uint32_t slot_count;
  const char* name; /* such as "map" */
  const void*
      detail; /* the struct of that name: flowrun_map for "map"; see source.h for "source" */
  const flowrun_slot* slots;
  uint32_t param_count;
} flowrun_primitive;

typedef struct flowrun_store {
  uint32_t value;
  uint32_t slot;
} flowrun_store;

/* Each store's output[position] = its value. */
typedef struct flowrun_map {
  uint32_t size;
  uint32_t store_count;
  const flowrun_store* stores;
  const flowrun_program* program;
} flowrun_map;

/* How values combine. Results have the values' dtype unless noted. Only MIN and MAX take bool.
 * Of no values, SUM gives 0, PROD 1,
 * MIN the type's highest value (inf), MAX its lowest, ARGMIN and ARGMAX 0, MOMENTS zeros. Float
 * results repeat bit for bit for one primitive on one device, except for a scatter's SUM. */
typedef uint32_t flowrun_combine;
enum {
  FLOWRUN_SUM = 0,    /* integers wrap; the error of a float sum does not grow with its length */
  FLOWRUN_PROD = 1,   /* integers wrap */
  FLOWRUN_MIN = 2,    /* NaN if any value is */
  FLOWRUN_MAX = 3,    /* NaN if any value is */
  FLOWRUN_ARGMIN = 4, /* the first NaN, or else the first least value: its int64 position among the
                         reduced axes; second result: that value */
  FLOWRUN_ARGMAX = 5,
  FLOWRUN_MOMENTS = 6, /* floats: the sum of squared deviations from the mean, accurate however far
                          the mean is from zero; second result: the mean */
  /* float32: that sum S, which float32 need not hold, times s * s; second result: s, which is
   * 2^-90 where S is above 2^120, 2^90 where it is below 2^-60, and else 1. */
  FLOWRUN_SCALED_MOMENTS = 7
};

typedef struct flowrun_accumulator {
  flowrun_combine combine;
  uint32_t value;
  uint32_t
      mask; /* a bool value, or FLOWRUN_NONE; where false, `value` and its poison are skipped */
  uint32_t slot;
  uint32_t second_slot; /* or FLOWRUN_NONE */
} flowrun_accumulator;

/* Outputs are dense over the axes that are kept. */
typedef struct flowrun_reduce {
  uint32_t size;
  uint32_t reduced_axes; /* bit d is set where axis d is reduced; at least one is */
  const flowrun_program* program;
  const flowrun_accumulator* accumulators;
  uint32_t accumulator_count;
} flowrun_reduce;

/* The inclusive running SUM or PROD along one axis; not for bool. With FLOWRUN_CHECKED it traps at
 * the first integer result that does not fit, as the instruction after the program's last. */
typedef struct flowrun_scan {
  uint32_t size;
  uint32_t axis;
  const flowrun_program* program;
  flowrun_combine combine;
  uint32_t flags;
  uint32_t value;
  uint32_t slot;
} flowrun_scan;

/* output[k] is the SUM, MIN or MAX of the values whose key is k. Other keys are skipped. */
typedef struct flowrun_scatter {
  uint32_t size;
  flowrun_combine combine;
  const flowrun_program* program;
  int64_t length;
  uint32_t key;   /* int32 or int64 */
  uint32_t value; /* 32 or 64 bits wide; FLOWRUN_NONE, with SUM, counts into int64 */
  uint32_t slot;
} flowrun_scatter;

/* What lies beyond the ends of a b c d. A window may be many times wider than its axis. */
typedef uint32_t flowrun_border;
enum {
  FLOWRUN_BORDER_REFLECT = 0,  /* d c b a | a b c d | d c b a */
  FLOWRUN_BORDER_CONSTANT = 1, /* `outside` */
  FLOWRUN_BORDER_NEAREST = 2,  /* a a a a | a b c d | d d d d */
  FLOWRUN_BORDER_MIRROR = 3,   /*   d c b | a b c d | c b a   */
  FLOWRUN_BORDER_WRAP = 4      /* a b c d | a b c d | a b c d */
};

/* Along one axis, result index i sees source indices i + first to i + first + taps - 1. */
typedef struct flowrun_window {
  int64_t taps;
  int64_t first;
  const double* weights; /* SEPARABLE: one per tap, or NULL with one tap of weight 1 */
  flowrun_border border;
  uint32_t reserved; /* zero */
} flowrun_window;

typedef uint32_t flowrun_filter;
enum {
  FLOWRUN_FILTER_SEPARABLE = 0, /* floats: a weighted sum along each axis in turn, first to last */
  FLOWRUN_FILTER_WEIGHTED = 1,  /* floats: the weighted sum over the box */
  FLOWRUN_FILTER_MIN = 2,
  FLOWRUN_FILTER_MAX = 3,
  FLOWRUN_FILTER_RANK = 4 /* the value at place `order` in ascending order, from 0 */
};

/* Filters the array that `source` computes, then maps: `result` sees the filtered value through
 * FILTERED. Both have one rank, and `source` has no checked instruction. A tap whose weight in the
 * box is zero is no part of the window. A NaN in the window gives NaN. Weighted sums may be
 * contracted and reordered. */
typedef struct flowrun_stencil {
  uint32_t size;
  flowrun_filter filter;
  const flowrun_program* source;
  const flowrun_program* result;
  const flowrun_window* windows; /* one per axis */
  const double* box;             /* a weight per tap, row-major; NULL where all taps count */
  flowrun_scalar outside;        /* in the source value's dtype */
  int64_t order;
  uint32_t source_value; /* not bool */
  uint32_t box_slot;     /* WEIGHTED without `box`: the weights, in the source value's dtype */
  flowrun_store store;
} flowrun_stencil;

/* Sorts a dense [outer, length, inner] array along its middle axis: ascending, NaN last, and stable
 * where `positions` asks for the int64 places that the values came from, in place of the values.
 * -0.0 and 0.0 are equal. */
typedef struct flowrun_sort {
  uint32_t size;
  uint32_t positions;
  int64_t outer, length, inner;
  uint32_t input_slot, output_slot;
} flowrun_sort;

/* Dense floats: [batch, rows, depth] times [batch, depth, columns]. */
typedef struct flowrun_matmul {
  uint32_t size;
  uint32_t left_slot, right_slot, output_slot;
  int64_t batch, rows, depth, columns;
  int64_t left_batch_stride, right_batch_stride; /* 0 where one matrix serves the whole batch */
} flowrun_matmul;

/* The next two only save launches and trips to memory. Where a backend refuses one, the engine
 * sends the maps, reductions and stencils that it was made from. */

/* A result with the combine FLOWRUN_NONE is its value at each index; any other combines a row's
 * values. `slot` and `second_slot` are FLOWRUN_NONE for what only later steps read. */
typedef struct flowrun_row_step {
  const flowrun_program* program;
  const flowrun_accumulator* results;
  uint32_t result_count;
  uint32_t per_row; /* all values are the same along a row, none is combined, and one is stored */
} flowrun_row_step;

/* Steps that each row goes through in order. All programs have the same extents, of which the first
 * `row_axes` number the rows. Counting the results of all steps from 0, GIVEN 2 * k is result k and
 * GIVEN 2 * k + 1 its second result. A trap's instruction counts on through the steps, with one
 * unused number after each. Where several steps trap, any of them may be reported. */
typedef struct flowrun_rowwise {
  uint32_t size;
  uint32_t row_axes;
  const flowrun_row_step* steps;
  uint32_t step_count;
} flowrun_rowwise;

/* A dense array over the grid, and the value of `step` that replaces it after each pass. */
typedef struct flowrun_state {
  uint32_t input_slot, output_slot;
  uint32_t next;
} flowrun_state;

/* A state's element so far away along the grid's last three axes, which wrap around. */
typedef struct flowrun_tap {
  uint32_t state;
  int32_t offsets[3];
} flowrun_tap;

/* Updates all cells of a grid at once, params[passes_param] (int64, at least 1) times over.
 *
 * `fixed` runs over the grid, has a rank of 3 or more, and no checked instruction. `step` is
 * evaluated for each cell, and its one axis counts the passes, so a trap's position is a pass. It
 * finds the taps as GIVEN, and after them the `fixed_values`. Its poison counts in `checks` alone.
 */
typedef struct flowrun_iterate {
  uint32_t size;
  uint32_t passes_param;
  const flowrun_program* fixed;
  const flowrun_program* step;
  const flowrun_state* states;
  const flowrun_tap* taps;
  const uint32_t* fixed_values;
  const uint32_t* checks;
  uint32_t state_count, tap_count, fixed_count, check_count;
} flowrun_iterate;

/* ---- Devices and launches ---------------------------------------------------------------- */

typedef uint32_t flowrun_mode;
enum {
  FLOWRUN_MODE_NATIVE = 0,
  FLOWRUN_MODE_CPU = 1,
  FLOWRUN_MODE_GPU = 2,
  FLOWRUN_MODE_ACCELERATOR = 3
};

typedef struct flowrun_property {
  const char* name;
  const char* value;
} flowrun_property;

typedef struct flowrun_device {
  uint32_t size;
  flowrun_mode mode;
  const char* name;
  const char* driver;
  uint64_t memory_bytes;       /* 0: the host's */
  uint64_t largest_allocation; /* 0: no limit of its own */
  uint32_t shares_host_memory; /* see `allocate`; implied where the buffer calls are absent */
  uint32_t property_count;
  const flowrun_property* properties; /* limits and capabilities, shown by `flowrun devices` */
} flowrun_device;

typedef struct flowrun_device_list {
  void* self;
  void (*add)(void* self, const flowrun_device* device);
} flowrun_device_list;

typedef struct flowrun_settings {
  uint32_t size;
  uint32_t threads;         /* the host cores that this process may use */
  const char* cache_folder; /* the backend's own, pruned by the engine; NULL if there is none */
} flowrun_settings;

typedef struct flowrun_context flowrun_context;
typedef struct flowrun_prepared flowrun_prepared;
typedef struct flowrun_buffer flowrun_buffer;

typedef struct flowrun_binding {
  /* A flowrun_buffer*, or where the buffer calls are absent a host address that is a multiple of
   * 128. NULL for the slot of an INDEX or RANDOM, which has only an offset. */
  void* buffer;
  int64_t offset; /* in elements */
} flowrun_binding;

typedef struct flowrun_launch {
  uint32_t size;
  uint32_t reserved;               /* zero */
  uint64_t tag;                    /* comes back in a trap */
  const flowrun_binding* bindings; /* one per slot */
  const flowrun_scalar* params;
  double* seconds;    /* valid until the next `finish`; add the device's own time by then */
  const void* detail; /* NULL, but for "source" */
} flowrun_launch;

/* Of the first launch that trapped: the lowest position, and the lowest poison there. */
typedef struct flowrun_trap {
  uint32_t size;
  uint32_t instruction; /* FLOWRUN_NONE on entry; stays so if nothing trapped */
  uint64_t tag;
  int64_t position;
} flowrun_trap;

typedef struct flowrun_plugin {
  uint32_t size;
  uint32_t abi_version;
  const char* name;
  const char* version;

  /* REFUSED says why there is no device and what to install; FAILED, that a driver is broken. */
  flowrun_status (*list_devices)(const flowrun_device_list* list, const flowrun_text* why);
  flowrun_status (*open)(uint32_t device, const flowrun_settings* settings,
                         flowrun_context** context, const flowrun_text* why);
  void (*close)(flowrun_context* context);

  /* Quick, and compiles nothing. */
  flowrun_status (*supports)(flowrun_context* context, const flowrun_primitive* primitive,
                             const flowrun_text* why);
  /* Compiles, and copies what it keeps of `primitive`. It may still refuse. */
  flowrun_status (*prepare)(flowrun_context* context, const flowrun_primitive* primitive,
                            flowrun_prepared** prepared, const flowrun_text* why);
  void (*release)(flowrun_context* context, flowrun_prepared* prepared);

  /* A context's launches and buffer calls take effect in order. `launch` may return early. */
  flowrun_status (*launch)(flowrun_context* context, flowrun_prepared* prepared,
                           const flowrun_launch* launch, const flowrun_text* why);
  /* Waits for all of them, and reports a trap since the last `finish`. */
  flowrun_status (*finish)(flowrun_context* context, flowrun_trap* trap, const flowrun_text* why);

  /* The buffer calls: all six, or none for a backend that works in host memory. Sizes and offsets
   * are bytes, and no size is 0. A device that shares host memory is given `host` (a multiple of
   * 128 that outlives the buffer) as the storage, which the engine reads and writes directly when
   * no unfinished launch uses it. For other devices `host` is NULL. `upload` and `download` are
   * done with their host memory when they return. A buffer may be freed while launches use it. */
  flowrun_status (*allocate)(flowrun_context* context, uint64_t bytes, void* host,
                             flowrun_buffer** buffer, const flowrun_text* why);
  void (*free)(flowrun_context* context, flowrun_buffer* buffer);
  flowrun_status (*upload)(flowrun_context* context, flowrun_buffer* to, uint64_t offset,
                           const void* from, uint64_t bytes, const flowrun_text* why);
  flowrun_status (*download)(flowrun_context* context, void* to, flowrun_buffer* from,
                             uint64_t offset, uint64_t bytes, const flowrun_text* why);
  flowrun_status (*copy)(flowrun_context* context, flowrun_buffer* to, uint64_t to_offset,
                         flowrun_buffer* from, uint64_t from_offset, uint64_t bytes,
                         const flowrun_text* why);
  /* `pattern_bytes` is 1, 2, 4 or 8, and divides `offset` and `bytes`. */
  flowrun_status (*fill)(flowrun_context* context, flowrun_buffer* to, uint64_t offset,
                         uint64_t bytes, flowrun_scalar pattern, uint32_t pattern_bytes,
                         const flowrun_text* why);

  /* Optional. The table of a named extension, which lives as long as the library, or NULL. */
  const void* (*extension)(const char* name);
} flowrun_plugin;

/* The table lives as long as the library, which is never unloaded. Touch no driver here. */
__attribute__((visibility("default"))) const flowrun_plugin* flowrun_get_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
