/* Evaluates each line `PRIMITIVE BITS TO A B C`, in hexadecimal. */
#include <inttypes.h>
#include <stdio.h>

#include "pass.c"

int main(void) {
    unsigned op, bits, to;
    uint64_t x[3];
    while (scanf("%x %x %x %" SCNx64 " %" SCNx64 " %" SCNx64, &op, &bits, &to, x, x + 1, x + 2) ==
           6)
        printf("%" PRIx64 "\n", lf_primitive(op, bits, to, x) & lf_mask(to));
    return 0;
}
