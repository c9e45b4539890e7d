/* ---- The matcher. ---- */

enum { LF_REMEMBERED = 32, LF_UNKNOWN = 0, LF_NO, LF_YES };

/* A value as the host described it, while the root numbered `visit` was being tried. */
typedef struct {
    lanefold_value value;
    uint64_t visit;
    unsigned opcode;
    lanefold_node node;
} lf_subject;

/* What a part has matched or built. A constant has no `value` until one is needed. */
typedef struct {
    lanefold_value value;
    uint64_t constant;
    unsigned bits, flags;
    bool is_constant, may_swap;
} lf_slot;

typedef struct {
    const lanefold_host *host;
    uint64_t visit;
    unsigned lanes;
    size_t candidate_count;
    lf_index candidates[LF_MOST_CANDIDATES];
    uint8_t options[sizeof lf_options / sizeof *lf_options];
    lf_slot slots[LF_MOST_PARTS];
    lf_subject subjects[LF_REMEMBERED];
} lf_run;

static size_t lf_count(size_t list) { return lf_lists[list]; }

static size_t lf_at(size_t list, size_t i) { return lf_lists[list + 1 + i]; }

static unsigned lf_opcode_of(const lanefold_node *node) {
    const size_t places = sizeof lf_by_hash / sizeof *lf_by_hash;
    uint32_t hash = 0;
    if (!node->opcode) return LF_OPAQUE;
    for (const char *c = node->opcode; *c; c++) hash = hash * 33 + (unsigned char)*c;
    for (unsigned opcode; (opcode = lf_by_hash[hash % places]) != LF_OPAQUE; hash++)
        if (!strcmp(lf_opcodes[opcode].name, node->opcode))
            return node->source_count == lf_opcodes[opcode].source_count ? opcode : LF_OPAQUE;
    return LF_OPAQUE;
}

/* The result lasts until the next call. */
static const lf_subject *lf_describe(lf_run *run, lanefold_value value) {
    const uint32_t hash = (uint32_t)(uintptr_t)value * UINT32_C(0x9e3779b1);
    lf_subject *subject = &run->subjects[(hash >> 27) % LF_REMEMBERED];
    if (subject->visit != run->visit || subject->value != value) {
        run->host->describe(run->host->context, value, &subject->node);
        subject->value = value;
        subject->visit = run->visit;
        subject->opcode = lf_opcode_of(&subject->node);
    }
    return subject;
}

static bool lf_is_met(lf_run *run, size_t need) {
    uint8_t *known = &run->options[need / 2];
    if (*known == LF_UNKNOWN)
        *known = run->host->option(run->host->context, lf_options[need / 2]) ? LF_YES : LF_NO;
    return *known == (need % 2 ? LF_NO : LF_YES);
}

static bool lf_is_enabled(lf_run *run, const lf_rule *rule) {
    for (size_t i = 0; i < lf_count(rule->options); i++) {
        const size_t needs = lf_at(rule->options, i);
        size_t met = 0;
        while (met < lf_count(needs) && lf_is_met(run, lf_at(needs, met))) met++;
        if (met == lf_count(needs)) return true;
    }
    return false;
}

/* ---- The decision tree finds the rules whose opcodes fit, and keeps them in order. ---- */

typedef struct lf_pending {
    lanefold_value value;
    const struct lf_pending *rest;
} lf_pending;

static void lf_add_candidate(lf_run *run, size_t rule) {
    size_t place = run->candidate_count;
    while (place && run->candidates[place - 1] > rule) place--;
    if (place && run->candidates[place - 1] == rule) return;
    for (size_t i = run->candidate_count++; i > place; i--)
        run->candidates[i] = run->candidates[i - 1];
    run->candidates[place] = (lf_index)rule;
}

/* The state after an opcode, or 0. */
static size_t lf_follow(const lf_state *state, unsigned opcode) {
    const size_t count = lf_count(state->edges) / 2;
    for (size_t low = 0, high = count; low < high;) {
        const size_t middle = (low + high) / 2, found = lf_at(state->edges, middle);
        if (found == opcode) return lf_at(state->edges, count + middle);
        if (found < opcode) low = middle + 1;
        else high = middle;
    }
    return 0;
}

static void lf_descend(lf_run *run, size_t number, const lf_pending *pending) {
    const lf_state *state = &lf_states[number];
    for (size_t i = 0; i < lf_count(state->rules); i++)
        if (lf_is_enabled(run, &lf_rules[lf_at(state->rules, i)]))
            lf_add_candidate(run, lf_at(state->rules, i));
    if (!pending) return;
    if (state->otherwise) lf_descend(run, state->otherwise, pending->rest);
    if (!lf_count(state->edges)) return;

    const lf_subject *subject = lf_describe(run, pending->value);
    const lf_opcode *opcode = &lf_opcodes[subject->opcode];
    const size_t after = lf_follow(state, subject->opcode);
    if (!after) return;
    lf_pending sources[LANEFOLD_MOST];
    const lf_pending *rest = pending->rest;
    for (size_t i = opcode->source_count; i--; rest = &sources[i])
        sources[i] = (lf_pending){subject->node.sources[i], rest};
    lf_descend(run, after, rest);
    if (opcode->commutative && opcode->source_count > 1) {
        const lf_pending second = {sources[0].value, sources[1].rest};
        const lf_pending first = {sources[1].value, &second};
        lf_descend(run, after, &first);
    }
}

/* ---- Trying one rule. ---- */

static unsigned lf_bits(const lf_run *run, const lf_part *part) {
    return part->bits ? part->bits : run->slots[part->like].bits;
}

static uint64_t lf_literal(const lf_part *part, unsigned bits) {
    const unsigned size = part->kind == LF_FLOAT_LITERAL ? bits / 32 : 0;
    return lf_constants[part->data + size] & lf_mask(bits);
}

static bool lf_has_type(const lf_run *run, const lf_part *part, const lanefold_node *node) {
    const unsigned bits = node->bits;
    if (part->choices ? !(bits & part->choices) || bits & (bits - 1) : bits != lf_bits(run, part))
        return false;
    if (node->lanes != (part->lanes ? part->lanes : run->lanes)) return false;
    return part->type == LF_UNTYPED || node->is_float == (part->type == LF_FLOAT);
}

/* Whether a constant is the extension of a narrower one, which the part's source is then given. */
static bool lf_narrows(lf_run *run, size_t pattern, const lf_part *part, const lf_slot *slot) {
    const size_t source = lf_at(part->sources, 0);
    const unsigned bits = lf_parts[lf_at(pattern, source)].bits;
    const uint64_t low = slot->constant & lf_mask(bits);
    const uint64_t wide = part->kind == LF_SIGN_EXTENSION ? lf_extend(low, bits) : low;
    run->slots[source] = (lf_slot){.constant = low, .bits = bits, .is_constant = true};
    return (wide & lf_mask(slot->bits)) == slot->constant;
}

/* Matches a part against the value in its slot, and puts that value's sources in theirs. */
static bool lf_match_part(lf_run *run, size_t pattern, size_t place) {
    const lf_part *part = &lf_parts[lf_at(pattern, place)];
    lf_slot *slot = &run->slots[place];
    const lf_subject *subject = slot->value ? lf_describe(run, slot->value) : NULL;
    slot->may_swap = false;
    if (subject) {
        if (!lf_has_type(run, part, &subject->node)) return false;
        slot->bits = subject->node.bits;
        slot->flags = subject->node.flags;
        slot->is_constant = subject->opcode == LF_CONST;
        slot->constant = slot->is_constant ? subject->node.constant : 0;
    }
    switch ((lf_kind)part->kind) {
    case LF_VARIABLE: return true;
    case LF_CONSTANT: return slot->is_constant;
    case LF_REPEAT: {
        const lf_slot *first = &run->slots[lf_at(part->sources, 0)];
        if (first->is_constant && slot->is_constant) return first->constant == slot->constant;
        return first->value == slot->value;
    }
    case LF_LITERAL:
    case LF_FLOAT_LITERAL:
        return slot->is_constant && slot->constant == lf_literal(part, slot->bits);
    case LF_ZERO_EXTENSION:
    case LF_SIGN_EXTENSION:
        if (slot->is_constant) return lf_narrows(run, pattern, part, slot);
        break;
    case LF_OPERATION: break;
    }
    if (!subject || subject->opcode != part->opcode || part->flags & ~slot->flags) return false;
    const lanefold_node *node = &subject->node;
    for (size_t i = 0; i < lf_count(part->data); i++)
        if (node->mask[i] != lf_at(part->data, i)) return false;
    for (size_t i = 0; i < lf_count(part->sources); i++)
        run->slots[lf_at(part->sources, i)].value = node->sources[i];
    slot->may_swap = lf_opcodes[part->opcode].commutative && node->sources[0] != node->sources[1];
    return true;
}

/* Swaps the sources of the last part before `place` that has an order left to try.
 * Returns the place to go on from, or 0 if there is none. */
static size_t lf_backtrack(lf_run *run, size_t pattern, size_t place) {
    while (place && !run->slots[place - 1].may_swap) place--;
    if (place) {
        const size_t sources = lf_parts[lf_at(pattern, place - 1)].sources;
        lf_slot *left = &run->slots[lf_at(sources, 0)], *right = &run->slots[lf_at(sources, 1)];
        const lanefold_value first = left->value;
        left->value = right->value;
        right->value = first;
        run->slots[place - 1].may_swap = false;
    }
    return place;
}

static lanefold_value lf_build(lf_run *run, const lf_part *part, lanefold_node *node) {
    node->bits = lf_bits(run, part);
    node->lanes = part->lanes ? part->lanes : run->lanes;
    node->is_float = part->type == LF_FLOAT;
    return run->host->build(run->host->context, node);
}

/* NULL if the host would not build it. */
static lanefold_value lf_value(lf_run *run, const lf_rule *rule, size_t place) {
    const lf_slot *slot = &run->slots[place];
    if (slot->value) return slot->value;
    lanefold_node node = {.opcode = lf_opcodes[LF_CONST].name, .constant = slot->constant};
    return lf_build(run, &lf_parts[lf_at(rule->pattern, place)], &node);
}

static int lf_test(const lf_run *run, size_t test, size_t inputs) {
    uint64_t values[LF_MOST_STEPS] = {0}, value = 0;
    for (size_t i = 0; i < lf_count(test); i++) {
        const lf_part *part = &lf_parts[lf_at(test, i)];
        if (part->kind == LF_VARIABLE) {
            const lf_slot *input = &run->slots[lf_at(inputs, part->data)];
            if (!input->is_constant || input->bits != part->bits) return LF_UNKNOWN;
            value = input->constant;
        } else if (part->kind == LF_LITERAL) {
            value = lf_literal(part, part->bits);
        } else {
            uint64_t operands[3] = {0};
            const unsigned bits = lf_parts[lf_at(test, lf_at(part->sources, 0))].bits;
            for (size_t k = 0; k < lf_count(part->sources) && k < 3; k++)
                operands[k] = values[lf_at(part->sources, k)];
            value = lf_primitive(part->opcode, bits, part->bits, operands) & lf_mask(part->bits);
        }
        values[i] = value;
    }
    return value ? LF_YES : LF_NO;
}

static bool lf_holds(lf_run *run, const lf_rule *rule, const lf_check *check) {
    lanefold_value values[LANEFOLD_MOST] = {NULL};
    const size_t count = lf_count(check->subjects);
    for (size_t i = 0; i < lf_count(check->tests); i++) {
        const int answer = lf_test(run, lf_at(check->tests, i), check->inputs);
        if (answer != LF_UNKNOWN) return answer == LF_YES;
    }
    for (size_t i = 0; i < count; i++)
        if (!(values[i] = lf_value(run, rule, lf_at(check->subjects, i)))) return false;
    const char *question = lf_questions[check->question];
    return run->host->ask(run->host->context, question, check->kind, values, (unsigned)count);
}

/* Offers the host the replacement for a match, if its conditions hold. */
static bool lf_fire(lf_run *run, const lf_rule *rule) {
    unsigned flags = LANEFOLD_FAST;
    for (size_t i = 0; i < lf_count(rule->checks); i++)
        if (!lf_holds(run, rule, &lf_checks[lf_at(rule->checks, i)])) return false;
    for (size_t i = 0; i < lf_count(rule->lenders); i++)
        flags &= run->slots[lf_at(rule->lenders, i)].flags;

    for (size_t i = 0; i < lf_count(rule->replacement); i++) {
        const lf_part *part = &lf_parts[lf_at(rule->replacement, i)];
        lanefold_node node = {.opcode = lf_opcodes[part->opcode].name,
                              .flags = flags & part->flags};
        node.source_count = (unsigned)lf_count(part->sources);
        for (size_t k = 0; k < node.source_count; k++)
            if (!(node.sources[k] = lf_value(run, rule, lf_at(part->sources, k)))) return false;
        if (part->opcode == LF_CONST) node.constant = lf_literal(part, lf_bits(run, part));
        for (size_t k = 0; part->opcode != LF_CONST && k < lf_count(part->data); k++)
            node.mask[k] = (uint8_t)lf_at(part->data, k);
        if (!(run->slots[lf_count(rule->pattern) + i].value = lf_build(run, part, &node)))
            return false;
    }
    const lanefold_value old = run->slots[0].value, result = lf_value(run, rule, rule->result);
    const lanefold_rule origin = {lf_files[rule->file], rule->line, rule->always};
    return result && result != old && run->host->replace(run->host->context, old, result, &origin);
}

static bool lf_try(lf_run *run, const lf_rule *rule) {
    const size_t end = lf_count(rule->pattern);
    size_t place = 0;
    do {
        while (place < end && lf_match_part(run, rule->pattern, place)) place++;
        if (place == end && lf_fire(run, rule)) return true;
    } while ((place = lf_backtrack(run, rule->pattern, place)) != 0);
    return false;
}

static size_t lf_pass(const lanefold_host *host, size_t start) {
    lf_run run = {.host = host};
    size_t replaced = 0;
    for (lanefold_value root; (root = host->next(host->context)) != NULL;) {
        const lf_pending pending = {root, NULL};
        run.visit++;
        run.candidate_count = 0;
        run.slots[0].value = root;
        run.lanes = lf_describe(&run, root)->node.lanes;
        lf_descend(&run, start, &pending);
        size_t i = 0;
        while (i < run.candidate_count && !lf_try(&run, &lf_rules[run.candidates[i]])) i++;
        replaced += i < run.candidate_count;
    }
    return replaced;
}
