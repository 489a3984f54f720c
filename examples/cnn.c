/* A small CNN, built by hand, that tells horizontal stripes from vertical ones.
 *
 * It reads RGBA pixels where they lie: three channels with a stride of four. */
#include <idaten/idaten.h>
#include <stdio.h>
#include <stdlib.h>

enum { IMAGES = 2, SIDE = 16, CLASSES = 2 };

static void check(idt_status status) {
  if (status != IDT_OK) {
    fprintf(stderr, "error: %s\n", idt_last_error());
    exit(EXIT_FAILURE);
  }
}

static idt_graph* build_network(void) {
  /* Each filter finds the edges of one direction, in every colour. */
  float filters[CLASSES][3][2][2];
  for (int colour = 0; colour < 3; ++colour) {
    for (int tap = 0; tap < 4; ++tap) {
      filters[0][colour][tap / 2][tap % 2] = tap / 2 == 0 ? 1 : -1;
      filters[1][colour][tap / 2][tap % 2] = tap % 2 == 0 ? 1 : -1;
    }
  }
  const float votes[CLASSES][CLASSES] = {{1, -1}, {-1, 1}};

  idt_graph* graph;
  idt_value x, filter, vote;
  check(idt_graph_create(&graph));
  const idt_shape any_images = {4, {IDT_DYNAMIC, 3, IDT_DYNAMIC, IDT_DYNAMIC}};
  check(idt_graph_add_input(graph, "images", IDT_F32, &any_images, &x));
  check(idt_graph_add_constant(graph, IDT_F32, &(idt_shape){4, {CLASSES, 3, 2, 2}}, filters,
                               sizeof filters, &filter));
  check(idt_graph_add_constant(graph, IDT_F32, &(idt_shape){2, {CLASSES, CLASSES}}, votes,
                               sizeof votes, &vote));

  const idt_attribute pooling[] = {{"window", .count = 2, .numbers = {3, 3}},
                                   {"strides", .count = 1, .numbers = {2}},
                                   {"padding", .text = "same"}};
  const idt_attribute over_pixels = {"axes", .count = 2, .numbers = {2, 3}};
  check(idt_graph_add_node(graph, "convolution", (idt_value[]){x, filter}, 2, NULL, 0, &x, 1));
  check(idt_graph_add_node(graph, "relu", &x, 1, NULL, 0, &x, 1));
  check(idt_graph_add_node(graph, "maximum_pool", &x, 1, pooling, 3, &x, 1));
  check(idt_graph_add_node(graph, "reduce_mean", &x, 1, &over_pixels, 1, &x, 1));
  check(idt_graph_add_node(graph, "linear", (idt_value[]){x, vote}, 2, NULL, 0, &x, 1));
  check(idt_graph_add_node(graph, "softmax", &x, 1, NULL, 0, &x, 1));
  check(idt_graph_add_output(graph, "chances", x));
  return graph;
}

int main(void) {
  static float pixels[IMAGES][SIDE][SIDE][4];
  for (int y = 0; y < SIDE; ++y) {
    for (int x = 0; x < SIDE; ++x) {
      for (int colour = 0; colour < 3; ++colour) {
        pixels[0][y][x][colour] = (float)(y % 2);
        pixels[1][y][x][colour] = (float)(x % 2);
      }
    }
  }

  idt_graph* graph = build_network();
  idt_program* program;
  idt_execution* execution;
  check(idt_program_create(graph, NULL, &program));
  check(idt_execution_create(program, NULL, &execution));
  idt_graph_release(graph);
  idt_program_release(program);

  float chances[IMAGES][CLASSES];
  check(idt_execution_set_input_layout(execution, 0, 1, 4));
  check(idt_execution_reshape(execution, &(idt_shape){4, {IMAGES, 3, SIDE, SIDE}}, 1));
  check(idt_execution_bind_input(execution, 0, pixels, sizeof pixels));
  check(idt_execution_bind_output(execution, 0, chances, sizeof chances));
  check(idt_execution_invoke(execution));
  idt_execution_release(execution);

  for (int image = 0; image < IMAGES; ++image) {
    printf("image %d: horizontal %.3f, vertical %.3f\n", image, chances[image][0],
           chances[image][1]);
  }
  return EXIT_SUCCESS;
}
