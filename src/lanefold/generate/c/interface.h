#ifndef LANEFOLD_HOST_V1
#define LANEFOLD_HOST_V1

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* One of the host's values. A pass compares these and hands them back, but never looks inside. */
typedef void *lanefold_value;

/* The liberties that may be taken with an instruction on floats. An exact one grants none. */
enum {
    LANEFOLD_NNAN = 1,
    LANEFOLD_NINF = 2,
    LANEFOLD_NSZ = 4,
    LANEFOLD_ARCP = 8,
    LANEFOLD_CONTRACT = 16,
    LANEFOLD_AFN = 32,
    LANEFOLD_REASSOC = 64,
    LANEFOLD_FAST = 127
};

enum { LANEFOLD_MOST = 16 }; /* The sources of an instruction, and the lanes of a shuffle. */

/* What a value is. Beside the opcodes that the rules name, there are:
 *   "const"     at most 64 bits wide, with `constant` in every lane, zero-extended
 *   "shuffle"   lane i is lane `mask[i]` of the one source
 *   "shuffle2"  the same, of two sources laid end to end
 *   NULL        anything else, as is any name that no rule uses */
typedef struct {
    const char *opcode;
    unsigned bits, lanes;
    bool is_float; /* Rules in Mesa's syntax neither read nor set it. */
    unsigned flags;
    unsigned source_count;
    lanefold_value sources[LANEFOLD_MOST];
    uint64_t constant;
    uint8_t mask[LANEFOLD_MOST];
} lanefold_node;

/* Where a rule is written. One that is not `always` wanted is meant to fire only where it pays. */
typedef struct {
    const char *file;
    unsigned line;
    bool always;
} lanefold_rule;

/* Each accessor is given `context` first. None may be NULL. */
typedef struct {
    void *context;

    /* The next value to try the rules on, or NULL to end the pass. */
    lanefold_value (*next)(void *context);

    /* Fills in `node`; `constant` and `mask` only for the opcodes that have them. */
    void (*describe)(void *context, lanefold_value value, lanefold_node *node);

    /* A value that may be used where the one being tried is. It may be folded, or an old one.
     * NULL gives up this match. */
    lanefold_value (*build)(void *context, const lanefold_node *node);

    /* Makes the users of `old` use `replacement`, or declines by returning false, after which the
     * next match is offered. What has been built and is not used is the host's to delete. */
    bool (*replace)(void *context, lanefold_value old, lanefold_value replacement,
                    const lanefold_rule *rule);

    /* Whether an option is set. Each is asked for at most once in a call of a pass. */
    bool (*option)(void *context, const char *name);

    /* Whether a condition is known to hold in every lane of some values; false is always safe.
     * `kind` says how the rule reads them: 'f', 'i' (signed), or 'u' (unsigned, or as bits). */
    bool (*ask)(void *context, const char *question, char kind, const lanefold_value *values,
                unsigned count);
} lanefold_host;

#endif
