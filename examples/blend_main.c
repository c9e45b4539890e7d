/* Calls blend.py's kernel from C, and checks each pixel. README.md has the commands. */
#include <stdio.h>
#include <stdlib.h>

#include "blend.h"

enum { HEIGHT = 720, WIDTH = 1280, PIXELS = HEIGHT * WIDTH };
static uint8_t fg_pixels[PIXELS], bg_pixels[PIXELS], alpha_pixels[PIXELS], out_pixels[PIXELS];

int main(void) {
    for (int i = 0; i < PIXELS; i++) {
        fg_pixels[i] = rand() & 255;
        bg_pixels[i] = rand() & 255;
        alpha_pixels[i] = rand() & 255;
    }

    ptrdiff_t shape[] = {HEIGHT, WIDTH}, strides[] = {WIDTH, 1};  /* Strides are in bytes. */
    ptrdiff_t out_shape[2];
    lanefold_array fg = {fg_pixels, shape, strides}, bg = {bg_pixels, shape, strides};
    lanefold_array alpha = {alpha_pixels, shape, strides}, out = {out_pixels, out_shape, strides};

    int status = blend_shapes(&fg, &bg, &alpha, out_shape);
    if (status == LANEFOLD_OK)
        status = blend(&fg, &bg, &alpha, &out);
    if (status != LANEFOLD_OK) {
        fprintf(stderr, "blend: status %d\n", status);
        return 1;
    }

    int wrong = 0;
    for (int i = 0; i < PIXELS; i++) {
        const int a = alpha_pixels[i];
        wrong += out_pixels[i] != (fg_pixels[i] * a + bg_pixels[i] * (255 - a) + 127) / 255;
    }
    printf("%d of %d pixels differ\n", wrong, PIXELS);
    return wrong != 0;
}
