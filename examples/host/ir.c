#include "ir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *const FLAGS[] = {"nnan",     "ninf", "nsz",     "arcp",
                                    "contract", "afn",  "reassoc", NULL};

static void require(bool condition, const char *complaint, unsigned name) {
    if (condition) return;
    fprintf(stderr, "%%%u: %s\n", name, complaint);
    exit(2);
}

bool is(const Instruction *instruction, const char *opcode) {
    return !strcmp(instruction->opcode, opcode);
}

bool is_live(const Instruction *instruction) { return instruction->uses > 0; }

Instruction *source(Instruction *user, unsigned i) {
    while (user->sources[i]->replacement) user->sources[i] = user->sources[i]->replacement;
    return user->sources[i];
}

/* Only live instructions count as users, so one that comes to life or dies tells its sources. */
static void add_uses(Instruction *instruction, int change) {
    const bool was_live = is_live(instruction);
    instruction->uses += (unsigned)change;
    if (is_live(instruction) != was_live)
        for (unsigned i = 0; i < instruction->source_count; i++)
            add_uses(source(instruction, i), was_live ? -1 : 1);
}

void replace(Instruction *old, Instruction *replacement) {
    const int uses = (int)old->uses;
    add_uses(replacement, uses);
    add_uses(old, -uses);
    old->replacement = replacement;
}

Instruction *insert(Program *program, const Instruction *model, Instruction *place) {
    Instruction *added = malloc(sizeof *added);
    require(added, "out of memory", program->names);
    *added = *model;
    added->name = program->names++;
    added->previous = place->previous;
    added->next = place;
    return place->previous = added->previous->next = added;
}

static void read_operand(Instruction *user, const char *word, Instruction **named) {
    for (unsigned i = 0; FLAGS[i]; i++)
        if (!strcmp(word, FLAGS[i])) {
            user->flags |= 1u << i;
            return;
        }
    char *end;
    const uint64_t number = strtoull(word + (*word == '%'), &end, 0);
    require(!*end, "an operand is neither a flag, a name nor a number", user->name);
    if (*word == '%') {
        require(number < user->name, "a source is not defined yet", user->name);
        require(user->source_count < MOST_OPERANDS, "too many sources", user->name);
        user->sources[user->source_count++] = named[number];
    } else {
        require(user->number_count < MOST_OPERANDS, "too many numbers", user->name);
        user->numbers[user->number_count++] = number;
    }
}

void read_program(Program *program, FILE *file) {
    Instruction **named = NULL;
    *program = (Program){.end = {.previous = &program->end, .next = &program->end}};
    for (char line[1024]; fgets(line, sizeof line, file);) {
        line[strcspn(line, "#")] = 0;
        if (!line[strspn(line, " \t\r\n")]) continue;

        Instruction read = {.lanes = 1};
        char kind = 0;
        int length = 0;
        sscanf(line, " %%%9u = %63s %c%4u%nx%4u%n", &read.name, read.opcode, &kind, &read.bits,
               &length, &read.lanes, &length);
        require(length && read.name == program->names && strchr("if", kind) && read.bits,
                "expected this name, `=`, an opcode and a type", program->names);
        read.is_float = kind == 'f';
        for (char *word = strtok(line + length, " \t\r\n"); word; word = strtok(NULL, " \t\r\n"))
            read_operand(&read, word, named);
        if (is(&read, "const") && read.bits < 64) read.numbers[0] &= (UINT64_C(1) << read.bits) - 1;

        if (!(read.name & (read.name + 1)))
            named = realloc(named, (2 * read.name + 1) * sizeof *named);
        require(named, "out of memory", read.name);
        named[read.name] = insert(program, &read, &program->end);
        if (is(&read, "output")) add_uses(named[read.name], 1);
    }
    free(named);
}

void print_program(Program *program, FILE *file) {
    unsigned names = 0;
    for (Instruction *each = program->end.next; each != &program->end; each = each->next) {
        if (!is_live(each) && !is(each, "input")) continue;
        each->name = names++;
        fprintf(file, "%%%u = %s %c%u", each->name, each->opcode, "if"[each->is_float], each->bits);
        if (each->lanes > 1) fprintf(file, "x%u", each->lanes);
        for (unsigned i = 0; FLAGS[i]; i++)
            if (each->flags >> i & 1) fprintf(file, " %s", FLAGS[i]);
        for (unsigned i = 0; i < each->source_count; i++)
            fprintf(file, " %%%u", source(each, i)->name);
        for (unsigned i = 0; i < each->number_count; i++)
            fprintf(file, each->numbers[i] > 255 ? " %#" PRIx64 : " %" PRIu64, each->numbers[i]);
        fputc('\n', file);
    }
}

void free_program(Program *program) {
    for (Instruction *each = program->end.next, *next; each != &program->end; each = next) {
        next = each->next;
        free(each);
    }
}
