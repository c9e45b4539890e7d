/* Declines every replacement, and adds it to the program as `output VALUE ROOT LINE`.
 * offers yes|no [OPTION...] gives that answer to every question, and logs it. */
#include "accessors.h"

static bool answer;

static bool decline(void *context, lanefold_value old, lanefold_value new,
                    const lanefold_rule *rule) {
    Program *program = ((Walk *)context)->program;
    Instruction output = {
        .opcode = "output", .bits = 1, .lanes = 1, .source_count = 1, .number_count = 2};
    output.sources[0] = new;
    output.numbers[0] = ((Instruction *)old)->name;
    output.numbers[1] = rule->line;
    insert(program, &output, &program->end);
    return false;
}

static bool log_question(void *context, const char *question, char kind,
                         const lanefold_value *values, unsigned count) {
    (void)context;
    fprintf(stderr, "%s as %c of", question, kind);
    for (unsigned i = 0; i < count; i++) fprintf(stderr, " %%%u", ((Instruction *)values[i])->name);
    fputc('\n', stderr);
    return answer;
}

int main(int argc, char **argv) {
    Program program;
    Walk walk;
    if (argc < 2) return 2;
    answer = !strcmp(argv[1], "yes");
    read_program(&program, stdin);
    lanefold_host host = start_walk(&walk, &program, argv + 2);
    host.replace = decline;
    host.ask = log_question;
    const size_t replaced = PASS(&host);
    for (Instruction *each = program.end.next; each != &program.end; each = each->next)
        each->uses = 1;
    print_program(&program, stdout);
    free_program(&program);
    return replaced != 0;
}
