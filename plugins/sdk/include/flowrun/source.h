/* Users' own kernels: the "source" primitive, and the extension that describes a compiled one.
 * plugin.h's rules on growth, ownership and threads hold here too.
 *
 * The engine calls `prepare`, then `describe`. It checks the job's arguments against the signature,
 * chooses a range within the limits, calls `specialize`, and launches. So a backend need check no
 * argument and no range. One without the extension is never offered a "source" primitive.
 */
#ifndef FLOWRUN_SOURCE_H
#define FLOWRUN_SOURCE_H

#include <flowrun/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The name to which `extension` answers with a flowrun_source_extension. */
#define FLOWRUN_SOURCE_EXTENSION "source"

/* The `detail` of a "source" primitive, which has neither slots nor params.
 *
 * `prepare` gives FLOWRUN_INVALID for text that does not compile, and FLOWRUN_REFUSED where the
 * device lacks something that the text needs. A line of an error or a warning that begins with
 * "FILE:LINE:" points at the user's own text. */
typedef struct flowrun_source {
  uint32_t size;
  uint32_t line;    /* of the text's first line in `file`, from 1 */
  const char* file; /* for messages only */
  const char* language;
  const char* text;    /* each #include has been replaced by its file, between #line marks */
  const char* entry;   /* "" where the job names none: take the only kernel */
  const char* options; /* as typed */
  const flowrun_property* defines; /* values are C literals, or the user's text */
  uint32_t define_count;
  uint32_t sanitize; /* run it under a checker that reports findings, or refuse */
} flowrun_source;

typedef uint32_t flowrun_parameter_kind;
enum {
  FLOWRUN_PARAMETER_VALUE = 0, /* one item */
  FLOWRUN_PARAMETER_ARRAY = 1,
  FLOWRUN_PARAMETER_LOCAL = 2, /* working memory of one work-group */
  /* These two only from a backend with the "source-details" extension. */
  FLOWRUN_PARAMETER_IMAGE = 3, /* bound like an array of any dtype; `lanes` counts its dimensions */
  FLOWRUN_PARAMETER_SAMPLER = 4
};

/* An item is what the parameter is or points to: `width` elements of `dtype`, of which the first
 * `lanes` count. A struct is `width` bytes with no lanes, since any of them may be padding. */
typedef struct flowrun_parameter {
  const char* name;
  const char* type_name; /* for messages */
  flowrun_parameter_kind kind;
  flowrun_dtype dtype;
  uint32_t lanes;
  uint32_t width;
  uint32_t is_const;   /* declared so: the array cannot be a result */
  uint32_t only_read;  /* certain never to be written; other inputs are copied for each launch */
  uint64_t most_bytes; /* of an array; 0: no limit of its own */
} flowrun_parameter;

/* A prepared kernel's signature and limits. Sizes of work-groups are x first. A backend that has
 * no work-groups gives 1 for `largest_group`, `largest_sizes`, `good_group` and `group_multiple`.
 */
typedef struct flowrun_kernel {
  uint32_t size;
  uint32_t parameter_count;
  const flowrun_parameter* parameters;
  const char* entry;
  /* Why the kernel's result may depend on its work-groups, such as "barrier". NULL promises that it
   * cannot, and that the backend masks a padded range. */
  const char* group_use;
  uint64_t largest_group;
  uint64_t largest_sizes[3];
  uint64_t required_sizes[3]; /* zeros where the kernel requires none */
  uint64_t good_group;        /* work-items in a group that runs at full speed */
  uint64_t group_multiple;    /* work-items that run in step */
  uint64_t enough_groups;     /* to keep the device busy */
  uint64_t local_bytes;       /* left for the LOCAL parameters together */
  uint64_t array_alignment;   /* a power of two up to 4096 that divides bound offsets, in bytes */
  const flowrun_device* checker; /* under `sanitize`: what runs it; otherwise NULL */
} flowrun_kernel;

/* Sizes beyond the rank are 1, and offsets 0. `local` divides `launched`. Where `launched` exceeds
 * `global`, the extra work-items must do nothing, and the kernel must see `global` as its size. */
typedef struct flowrun_range {
  uint32_t size;
  uint32_t rank; /* 1 to 3 */
  uint64_t global[3];
  uint64_t launched[3];
  uint64_t local[3];
  uint64_t offset[3];
} flowrun_range;

typedef struct flowrun_argument {
  const void* value; /* VALUE: the item; IMAGE: a flowrun_image; SAMPLER: a flowrun_sampler */
  uint64_t bytes;    /* of the item, the array (which may have none) or the local memory */
} flowrun_argument;

/* One fault that a checker saw. Texts that do not apply are "". */
typedef struct flowrun_finding {
  uint32_t size;
  uint32_t parameter; /* the array concerned, or FLOWRUN_NONE */
  const char* fault;  /* "data race", "read out of bounds" */
  const char* file;
  uint32_t line;         /* 0 where unknown */
  uint32_t other_line;   /* of the other side of a race */
  int64_t byte;          /* from the start of that array; may be negative */
  const char* work_item; /* "(3,0,0)" */
  const char* other_work_item;
  const char* remark;
} flowrun_finding;

typedef struct flowrun_finding_list {
  void* self;
  void (*add)(void* self, const flowrun_finding* finding);
} flowrun_finding_list;

/* The `detail` of a launch. Its `bindings` and these `arguments` have one entry per parameter; only
 * an ARRAY's binding has a buffer. Under `sanitize`, all findings are added before `launch` returns
 * FLOWRUN_OK. */
typedef struct flowrun_source_launch {
  uint32_t size;
  uint32_t reserved; /* zero */
  const flowrun_range* range;
  const flowrun_argument* arguments;
  const flowrun_finding_list* findings;
} flowrun_source_launch;

typedef struct flowrun_source_extension {
  uint32_t size;
  uint32_t language_count;
  const char* const* languages; /* as jobs name them under `language` */

  /* The description lives as long as `prepared`. */
  const flowrun_kernel* (*describe)(flowrun_context* context, flowrun_prepared* prepared);
  /* Optional. Compiles now whatever launches over this range would compile. */
  flowrun_status (*specialize)(flowrun_context* context, flowrun_prepared* prepared,
                               const flowrun_range* range, const flowrun_text* why);
} flowrun_source_extension;

/* The name to which `extension` answers with a flowrun_source_details_extension. A backend that has
 * it also takes an ARRAY without a buffer, as a null pointer, and runs "copy_rows". */
#define FLOWRUN_SOURCE_DETAILS_EXTENSION "source-details"

enum {
  FLOWRUN_USE_READ = 1,   /* the kernel may read the array */
  FLOWRUN_USE_ATOMIC = 2, /* it may update the array by atomics */
  FLOWRUN_USE_HALF = 4    /* the parameter's uint16 elements are the bits of 16-bit floats */
};

/* What a prepared kernel does with its range and its arrays. */
typedef struct flowrun_usage {
  uint32_t size;
  uint32_t dimensions;    /* a bit for each one in which it may ask for a work-item's position */
  const uint32_t* arrays; /* FLOWRUN_USE_ flags, per parameter */
  const char* compiler;   /* differs wherever the same source may compile differently */
} flowrun_usage;

/* A member of a struct that is no struct itself. Its axes are those of the arrays that it is or
 * lies in, and then a vector's lanes. The members of a union overlap. An item that is an array of
 * numbers is one field with the name "". */
typedef struct flowrun_field {
  const char* name; /* "light.colour" */
  flowrun_dtype dtype;
  uint32_t is_half; /* as FLOWRUN_USE_HALF */
  uint32_t rank;
  const uint32_t* shape;
  const uint32_t* offsets; /* in bytes, of each element in row-major order */
} flowrun_field;

typedef struct flowrun_layout {
  uint32_t size;
  uint32_t field_count;
  const flowrun_field* fields;
} flowrun_layout;

/* How a dense array is seen as an image. */
typedef struct flowrun_image {
  uint32_t size;
  flowrun_dtype dtype;
  uint32_t is_half;      /* as FLOWRUN_USE_HALF */
  uint32_t channels;     /* 1, 2 or 4 */
  uint64_t sizes[3];     /* x first; 1 beyond its dimensions */
  uint32_t is_unchanged; /* its pixels are those that the kernel read at its last launch */
  double* seconds;       /* as a launch's, for the time of copying it; may be NULL */
} flowrun_image;

enum {
  FLOWRUN_ADDRESS_NONE = 0,
  FLOWRUN_ADDRESS_CLAMP_TO_EDGE = 1,
  FLOWRUN_ADDRESS_CLAMP = 2,
  FLOWRUN_ADDRESS_REPEAT = 3,
  FLOWRUN_ADDRESS_MIRRORED_REPEAT = 4
};

typedef struct flowrun_sampler {
  uint32_t size;
  uint32_t is_linear;
  uint32_t address;
  uint32_t is_normalized;
} flowrun_sampler;

typedef struct flowrun_source_details_extension {
  uint32_t size;
  /* Answers live as long as `prepared`. */
  const flowrun_usage* (*usage)(flowrun_context* context, flowrun_prepared* prepared);
  /* Of a parameter whose item is a struct, as the device lays it out. */
  flowrun_status (*layout)(flowrun_context* context, flowrun_prepared* prepared, uint32_t parameter,
                           const flowrun_layout** layout, const flowrun_text* why);
  /* For the `value` of an IMAGE or a SAMPLER: FLOWRUN_INVALID where it does not suit the kernel,
   * and FLOWRUN_REFUSED where the device cannot take it. */
  flowrun_status (*accept)(flowrun_context* context, flowrun_prepared* prepared, uint32_t parameter,
                           const void* value, const flowrun_text* why);
} flowrun_source_details_extension;

/* The `detail` of a launch of "copy_rows", a primitive with no detail of its own. It copies from
 * the second binding to the first. All sizes, the bindings' offsets too, are in bytes. */
typedef struct flowrun_row_copy {
  uint32_t size;
  uint32_t length; /* of a row */
  uint64_t rows;
  uint64_t to_pitch;
  uint64_t from_pitch; /* 0 repeats one row */
} flowrun_row_copy;

/* "copy" is the table's `copy` as a primitive, so that its time is known. It has no detail. A
 * launch has the bindings of "copy_rows", and the bytes as its one param. */

/* The `detail` of a "source_items" primitive, which runs a prepared kernel for many items in one
 * launch. Each item sees `range`, or another offset, as if it ran alone. Where this is refused, the
 * engine launches item by item.
 *
 * A launch is as for "source". Its first param is the number of items. One for each parameter
 * follows, which for those that are `per_item` gives the bytes from one item's array or value to
 * the next. Such a parameter is bound at the first item's, with an offset in bytes. */
typedef struct flowrun_source_items {
  uint32_t size;
  uint32_t reserved;        /* zero */
  flowrun_prepared* kernel; /* outlives this primitive */
  const flowrun_range* range;
  const uint32_t* per_item; /* a flag for each parameter */
} flowrun_source_items;

/* Consecutive elements of an item. */
typedef struct flowrun_span {
  uint32_t first;
  uint32_t count;
} flowrun_span;

/* The `detail` of a "sentinels" primitive, by which the engine looks for unwritten elements without
 * waiting. Where it is refused, the engine waits and counts on the host.
 *
 * A launch's params are a number of arrays, up to `most_arrays`; whether to reset them; and for
 * each an index among the uint64 totals. Its bindings are the totals, and then the arrays, each of
 * `items` items of `width` elements. Each span of an item whose elements all lie within `reach` of
 * `sentinel`, modulo the dtype's size, adds one to that array's total. Resetting then sets every
 * element to `sentinel`, and is asked for only where `width` is 1. */
typedef struct flowrun_sentinels {
  uint32_t size;
  flowrun_dtype dtype; /* an unsigned one */
  uint64_t items;
  uint32_t width;
  uint32_t span_count;
  const flowrun_span* spans;
  flowrun_scalar sentinel;
  flowrun_scalar reach;
  uint64_t most_arrays; /* up to 16 */
} flowrun_sentinels;

#ifdef __cplusplus
}
#endif

#endif
