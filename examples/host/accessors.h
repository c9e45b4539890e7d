/* All that a host has to write: the accessors through which a generated pass sees its IR. */
#include <string.h>

#include "ir.h"
#include "pass.h"

typedef struct {
    Program *program;
    Instruction *current, *last_done;
    char **options;     /* The names of those that are set, and then NULL. */
    unsigned first_new; /* The name of the first instruction that a rule made. */
    unsigned budget;    /* Rules may undo each other, so each old instruction gets so many tries. */
} Walk;

/* After a replacement this goes back over the new instructions, since they may match too. */
static lanefold_value next(void *context) {
    Walk *walk = context;
    if (walk->current && !walk->current->replacement) walk->last_done = walk->current;
    Instruction *found = walk->last_done->next;
    while (found != &walk->program->end && !is_live(found)) found = found->next;
    if (found == &walk->program->end) return NULL;
    if (found->name < walk->first_new) walk->budget = 64;
    return walk->current = found;
}

static void describe(void *context, lanefold_value value, lanefold_node *node) {
    Instruction *instruction = value;
    (void)context;
    node->opcode = instruction->bits > 64 && is(instruction, "const") ? NULL : instruction->opcode;
    node->bits = instruction->bits;
    node->lanes = instruction->lanes;
    node->is_float = instruction->is_float;
    node->flags = instruction->flags;
    node->source_count = instruction->source_count;
    node->constant = instruction->numbers[0];
    for (unsigned i = 0; i < instruction->source_count; i++)
        node->sources[i] = source(instruction, i);
    for (unsigned i = 0; i < instruction->number_count; i++)
        node->mask[i] = (uint8_t)instruction->numbers[i];
    if (!strncmp(instruction->opcode, "shuffle", 7) &&
        instruction->number_count != instruction->lanes)
        node->opcode = NULL;
}

static lanefold_value build(void *context, const lanefold_node *node) {
    Walk *walk = context;
    Instruction made = {.is_float = node->is_float,
                        .bits = node->bits,
                        .lanes = node->lanes,
                        .flags = node->flags,
                        .source_count = node->source_count};
    if (strlen(node->opcode) >= sizeof made.opcode) return NULL;
    strcpy(made.opcode, node->opcode);
    for (unsigned i = 0; i < node->source_count; i++) made.sources[i] = node->sources[i];
    if (is(&made, "const")) made.numbers[made.number_count++] = node->constant;
    if (!strncmp(made.opcode, "shuffle", 7))
        for (unsigned i = 0; i < node->lanes; i++)
            made.numbers[made.number_count++] = node->mask[i];
    return insert(walk->program, &made, walk->current);
}

/* A host with a cost model would weigh a rule that is not `always` wanted. */
static bool take(void *context, lanefold_value old, lanefold_value new, const lanefold_rule *rule) {
    Walk *walk = context;
    if (!walk->budget) return false;
    fprintf(stderr, "%s:%u fired\n", rule->file, rule->line);
    replace(old, new);
    walk->budget--;
    return true;
}

static bool option(void *context, const char *name) {
    char **set = ((Walk *)context)->options;
    while (*set && strcmp(*set, name)) set++;
    return *set;
}

static bool ask(void *context, const char *question, char kind, const lanefold_value *values,
                unsigned count) {
    (void)context, (void)kind, (void)count;
    if (!strcmp(question, "is_used_once")) return ((Instruction *)values[0])->uses == 1;
    if (!strcmp(question, "is_not_const")) return !is(values[0], "const");
    return false;
}

static lanefold_host start_walk(Walk *walk, Program *program, char **options) {
    *walk = (Walk){program, NULL, &program->end, options, program->names, 0};
    return (lanefold_host){walk, next, describe, build, take, option, ask};
}
