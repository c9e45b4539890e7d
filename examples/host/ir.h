/* A tiny IR: one block of instructions in SSA form. It knows nothing of lanefold.
 *
 *     %0 = input i32              A type is i or f, the bits, and any lanes: f32x4.
 *     %1 = const i32 0x3f800000
 *     %2 = fmul i32 nnan %0 %1    Flags come before the sources.
 *     %3 = shuffle i32x2 %2 0 0   The numbers are lanes of the source.
 *     %4 = output i32x2 %3        What no output needs is dead.
 */
#ifndef IR_H
#define IR_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { MOST_OPERANDS = 16 };

typedef struct Instruction {
    char opcode[64];
    bool is_float;
    unsigned bits, lanes;
    unsigned flags; /* From bit 0: nnan, ninf, nsz, arcp, contract, afn, reassoc. */
    unsigned source_count, number_count;
    struct Instruction *sources[MOST_OPERANDS];
    uint64_t numbers[MOST_OPERANDS];

    unsigned name, uses;
    struct Instruction *previous, *next, *replacement;
} Instruction;

/* The instructions form a ring through `end`. */
typedef struct {
    Instruction end;
    unsigned names;
} Program;

/* Ends the process if the text is not a program. Names must count up from %0. */
void read_program(Program *program, FILE *file);
void print_program(Program *program, FILE *file);
void free_program(Program *program);

/* Adds a copy of `model`, with a new name, before `place`. */
Instruction *insert(Program *program, const Instruction *model, Instruction *place);

/* The users of `old` find out when they next ask for that `source`. */
void replace(Instruction *old, Instruction *replacement);
Instruction *source(Instruction *user, unsigned i);

bool is(const Instruction *instruction, const char *opcode);
bool is_live(const Instruction *instruction);

#endif
