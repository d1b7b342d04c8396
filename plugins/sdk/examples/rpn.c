/* A backend in plain C that brings its own kernel language, and offers nothing else.
 *
 * An "rpn" kernel is one formula over float32 arrays, in reverse Polish notation:
 *
 *   y = a b + 0.5 *
 *
 * The first name is the result, and the other names are inputs. */
#include <ctype.h>
#include <flowrun/source.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { MOST_WORDS = 64, NUMBER = '0', INPUT = 'a' };

typedef struct step {
  int kind; /* NUMBER, INPUT, or an operator's character */
  float number;
  uint32_t parameter;
} step;

struct flowrun_prepared {
  flowrun_kernel kernel;
  flowrun_parameter parameters[MOST_WORDS];
  step steps[MOST_WORDS];
  int step_count;
  char text[]; /* the parameters' names point into it */
};

static flowrun_status say(const flowrun_text* why, flowrun_status status, const char* text) {
  why->write(why->self, text);
  return status;
}

/* ---- The language ---- */

static uint32_t parameter_named(flowrun_prepared* formula, const char* name) {
  uint32_t i = 0;
  while (i < formula->kernel.parameter_count && strcmp(formula->parameters[i].name, name) != 0) ++i;
  if (i == formula->kernel.parameter_count) {
    const uint32_t is_input = i > 0;
    formula->parameters[formula->kernel.parameter_count++] = (flowrun_parameter){
        name, "float32 array", FLOWRUN_PARAMETER_ARRAY, FLOWRUN_FLOAT32, 1, 1, is_input, is_input,
        0};
  }
  return i;
}

/* Returns what is wrong with the formula, or NULL. */
static const char* parse(flowrun_prepared* formula) {
  const char* const spaces = " \t\r\n";
  char* rest = NULL;
  const char* result = strtok_r(formula->text, spaces, &rest);
  const char* word = strtok_r(NULL, spaces, &rest);
  if (word == NULL || strcmp(word, "=") != 0) return "a formula begins with 'NAME ='";
  parameter_named(formula, result);
  int depth = 0;
  while ((word = strtok_r(NULL, spaces, &rest)) != NULL) {
    if (formula->step_count == MOST_WORDS - 1) return "the formula is too long";
    step* next = &formula->steps[formula->step_count++];
    if (strchr("+-*/", word[0]) != NULL && word[1] == '\0') {
      if (depth-- < 2) return "an operator needs two values before it";
      next->kind = (unsigned char)word[0];
      continue;
    }
    ++depth;
    if (isalpha((unsigned char)word[0])) {
      *next = (step){INPUT, 0, parameter_named(formula, word)};
      if (next->parameter == 0) return "the result cannot be an input";
    } else {
      char* end = NULL;
      *next = (step){NUMBER, strtof(word, &end), 0};
      if (*end != '\0') return "a word must be a name, a number or one of + - * /";
    }
  }
  return depth == 1 ? NULL : "the formula must leave exactly one value";
}

static float* array_of(const flowrun_launch* launch, uint32_t parameter) {
  return (float*)launch->bindings[parameter].buffer + launch->bindings[parameter].offset;
}

static float evaluate(const flowrun_prepared* formula, const flowrun_launch* launch, uint64_t i) {
  float stack[MOST_WORDS] = {0};
  float* top = stack;
  for (const step* each = formula->steps; each < formula->steps + formula->step_count; ++each) {
    const float last = *top;
    switch (each->kind) {
      case NUMBER: *++top = each->number; break;
      case INPUT: *++top = array_of(launch, each->parameter)[i]; break;
      case '+': *--top += last; break;
      case '-': *--top -= last; break;
      case '*': *--top *= last; break;
      default: *--top /= last; break;
    }
  }
  return *top;
}

/* ---- The calls of the ABI ---- */

static flowrun_status list_devices(const flowrun_device_list* list, const flowrun_text* why) {
  (void)why;
  const flowrun_device host = {.size = sizeof host, .name = "one host core", .driver = ""};
  list->add(list->self, &host);
  return FLOWRUN_OK;
}

static flowrun_status open_device(uint32_t device, const flowrun_settings* settings,
                                  flowrun_context** context, const flowrun_text* why) {
  (void)device, (void)settings, (void)why;
  *context = NULL; /* there is no state to keep */
  return FLOWRUN_OK;
}

static void close_device(flowrun_context* context) { (void)context; }

static flowrun_status supports(flowrun_context* context, const flowrun_primitive* primitive,
                               const flowrun_text* why) {
  (void)context;
  const flowrun_source* source = primitive->detail;
  if (strcmp(primitive->name, "source") != 0 || strcmp(source->language, "rpn") != 0) {
    return say(why, FLOWRUN_REFUSED, "it runs only kernels in the language rpn");
  }
  return source->sanitize ? say(why, FLOWRUN_REFUSED, "it has no sanitizer") : FLOWRUN_OK;
}

static flowrun_status prepare(flowrun_context* context, const flowrun_primitive* primitive,
                              flowrun_prepared** prepared, const flowrun_text* why) {
  const flowrun_status status = supports(context, primitive, why);
  if (status != FLOWRUN_OK) return status;
  const flowrun_source* source = primitive->detail;
  const size_t bytes = strlen(source->text) + 1;
  flowrun_prepared* formula = calloc(1, sizeof *formula + bytes);
  if (formula == NULL) return say(why, FLOWRUN_OUT_OF_MEMORY, "the host is out of memory");
  memcpy(formula->text, source->text, bytes);
  formula->kernel = (flowrun_kernel){.size = sizeof(flowrun_kernel),
                                     .parameters = formula->parameters,
                                     .entry = "formula",
                                     .group_use = "no masking",
                                     .largest_group = 1,
                                     .largest_sizes = {1, 1, 1},
                                     .good_group = 1,
                                     .group_multiple = 1,
                                     .enough_groups = 1,
                                     .array_alignment = sizeof(float)};
  const char* mistake = parse(formula);
  if (mistake != NULL) {
    char message[4096];
    snprintf(message, sizeof message, "%s:%u: %s", source->file, source->line, mistake);
    free(formula);
    return say(why, FLOWRUN_INVALID, message);
  }
  *prepared = formula;
  return FLOWRUN_OK;
}

static void release(flowrun_context* context, flowrun_prepared* formula) {
  (void)context;
  free(formula);
}

static double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static flowrun_status run(flowrun_context* context, flowrun_prepared* formula,
                          const flowrun_launch* launch, const flowrun_text* why) {
  (void)context;
  const flowrun_source_launch* call = launch->detail;
  const uint64_t count = call->range->global[0] * call->range->global[1] * call->range->global[2];
  for (uint32_t i = 0; i < formula->kernel.parameter_count; ++i) {
    if (call->arguments[i].bytes != count * sizeof(float)) {
      return say(why, FLOWRUN_INVALID, "every array needs one element per work-item");
    }
  }
  const double start = seconds_now();
  for (uint64_t i = 0; i < count; ++i) array_of(launch, 0)[i] = evaluate(formula, launch, i);
  *launch->seconds += seconds_now() - start;
  return FLOWRUN_OK;
}

static flowrun_status finish(flowrun_context* context, flowrun_trap* trap,
                             const flowrun_text* why) {
  (void)context, (void)trap, (void)why; /* each launch was done when it returned */
  return FLOWRUN_OK;
}

static const flowrun_kernel* describe(flowrun_context* context, flowrun_prepared* formula) {
  (void)context;
  return &formula->kernel;
}

static const void* extension(const char* name) {
  static const char* const languages[] = {"rpn"};
  static const flowrun_source_extension table = {sizeof table, 1, languages, describe, NULL};
  return strcmp(name, FLOWRUN_SOURCE_EXTENSION) == 0 ? &table : NULL;
}

const flowrun_plugin* flowrun_get_plugin(void) {
  static const flowrun_plugin table = {.size = sizeof table,
                                       .abi_version = FLOWRUN_ABI_VERSION,
                                       .name = "rpn",
                                       .version = "1.0",
                                       .list_devices = list_devices,
                                       .open = open_device,
                                       .close = close_device,
                                       .supports = supports,
                                       .prepare = prepare,
                                       .release = release,
                                       .launch = run,
                                       .finish = finish,
                                       .extension = extension};
  return &table;
}
