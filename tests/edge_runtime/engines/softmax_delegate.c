/* An external delegate that takes a graph's softmax. Its option `mode` makes it misbehave.

   LiteRT's wheels hold no headers, so this declares the few fields that it needs. */
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SOFTMAX = 25 };
typedef struct { int size, data[]; } Ints;
typedef struct { int type; float *data; Ints *dims; char rest[88]; } Tensor;
typedef struct { Ints *inputs, *outputs; } Node;
typedef struct Context Context;
typedef struct { void *data; int (*prepare)(Context *, void *); void *rest[8]; } Delegate;
typedef struct {
  void *init, *free, *prepare;
  int (*invoke)(Context *, Node *);
  void *profiling;
  int code;
  const char *name;
  int version;
  void *rest[8];
} Kernel;
struct Context {
  size_t tensor_count;
  int (*plan)(Context *, Ints **);
  Tensor *tensors;
  void *unused[4];
  int (*node)(Context *, int, Node **, Kernel **);
  int (*replace)(Context *, Kernel, const Ints *, void *);
};

static char mode[32];
static int runs;
static int is(const char *name) { return strcmp(mode, name) == 0; }

static int invoke(Context *context, Node *node) {
  Tensor *logits = &context->tensors[node->inputs->data[0]];
  float *out = context->tensors[node->outputs->data[0]].data, total = 0;
  int count = logits->dims->data[1];
  if (is("crash")) raise(SIGSEGV);
  if (is("hang")) pause();
  if (is("exit")) exit(0);
  if (is("unplugged") && runs++) return 1;
  for (int i = 0; i < count; i++) total += out[i] = expf(logits->data[i]);
  for (int i = 0; i < count; i++) out[i] = is("wrong") ? i == 0 : out[i] / total;
  if (is("overflow") && runs++) out[0] = NAN;
  return 0;
}

static int prepare(Context *context, void *delegate) {
  Ints *plan, *taken = calloc(2, sizeof(int));
  context->plan(context, &plan);
  for (int i = 0; i < plan->size && !is("idle"); i++) {
    Node *node;
    Kernel *kernel;
    context->node(context, plan->data[i], &node, &kernel);
    if (kernel->code == SOFTMAX) taken->size = 1, taken->data[0] = plan->data[i];
  }
  int status = context->replace(context, (Kernel){.invoke = invoke, .name = "test"}, taken, delegate);
  free(taken);
  return status;
}

void *tflite_plugin_create_delegate(char **keys, char **values, size_t count,
                                    void (*report)(const char *)) {
  static Delegate delegate = {.prepare = prepare};
  mode[0] = runs = 0;
  puts("A greeting, which must stay out of the answers.");
  for (size_t i = 0; i < count; i++) {
    if (strcmp(keys[i], "mode")) return report("it has no such option"), NULL;
    snprintf(mode, sizeof mode, "%s", values[i]);
  }
  return &delegate;
}

void tflite_plugin_destroy_delegate(void *delegate) {}
