/* Runs a generated pass over a program: host [OPTION...] < program.txt */
#include "accessors.h"

int main(int argc, char **argv) {
    Program program;
    Walk walk;
    read_program(&program, stdin);
    const lanefold_host host = start_walk(&walk, &program, argv + (argc > 0));
    PASS(&host);
    print_program(&program, stdout);
    free_program(&program);
    return 0;
}
